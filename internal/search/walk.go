package search

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"time"
)

// A window's width, in ids, starts small, because a page is usually full at
// once. It then follows the time that windows take.
const (
	firstWidth = 2_000
	fullWidth  = 100_000
	brisk      = 250 * time.Millisecond
)

// Order is the direction of a walk.
type Order string

// The two directions.
const (
	OldestFirst Order = "ASC"
	NewestFirst Order = "DESC"
)

// Window is a part of a selection that one statement reads quickly.
type Window struct {
	Where SQL
	End   int64 // the last id that it covers, or 0 if no window follows
}

// Windows divides the rows that follow the id after, or all rows if that is 0.
// It ends at the newest row that there was when it began.
func (sel Selection) Windows(ctx context.Context, order Order, after int64) iter.Seq2[Window, error] {
	return func(yield func(Window, error) bool) {
		low, high := int64(1), int64(math.MaxInt64)
		if after > 0 && order == OldestFirst {
			low = after + 1
		} else if after > 0 {
			high = after - 1
		}
		if err := sel.walk(ctx, order, low, high, func(w Window) bool { return yield(w, nil) }); err != nil {
			yield(Window{}, err)
		}
	}
}

func (sel Selection) walk(ctx context.Context, order Order, low, high int64, yield func(Window) bool) error {
	within := func(low, high int64) SQL { return Q(`id BETWEEN ?::bigint AND ?::bigint`, low, high) }
	if few, err := sel.few(ctx); err != nil {
		return err
	} else if few {
		yield(Window{Where: sel.And(within(low, high)).Where()})
		return nil
	}
	last, err := sel.lastID(ctx)
	if err != nil {
		return err
	}
	high = min(high, last)
	for width := int64(firstWidth); low <= high; {
		from := low
		if order == NewestFirst {
			from = high
		}
		// Ids can have wide gaps, so each window begins at a row.
		first, err := Value[sql.NullInt64](ctx, sel.store, ByIndex, sel.seek(order, from))
		if err != nil || !first.Valid || first.Int64 < low || first.Int64 > high {
			return err
		}
		var w Window
		if order == OldestFirst {
			w.End = min(high, first.Int64+width-1)
			w.Where, low = within(first.Int64, w.End), w.End+1
		} else {
			w.End = max(low, first.Int64-width+1)
			w.Where, high = within(w.End, first.Int64), w.End-1
		}
		if w.Where = w.Where.And(sel.narrow.And(sel.rest).Opaque()); low > high {
			w.End = 0
		}
		began := time.Now()
		if !yield(w) {
			break
		}
		width = nextWidth(width, time.Since(began))
	}
	return nil
}

func nextWidth(width int64, took time.Duration) int64 {
	if took < brisk {
		return min(width*4, fullWidth)
	}
	return max(width/2, firstWidth)
}

// few reports whether an index leads to so few rows that one window can hold them.
func (sel Selection) few(ctx context.Context) (bool, error) {
	if sel.narrow.Empty() {
		return false, nil
	}
	const most = fullWidth / 5
	var n int
	err := InTx(ctx, sel.store, ByIndex, func(tx Tx) error {
		// A bitmap is built whole before its first row, whatever the limit.
		if err := tx.Exec(ctx, Q(`SET LOCAL enable_bitmapscan = off`)); err != nil {
			return err
		}
		return tx.Each(ctx, Q(`SELECT count(*) FROM (SELECT FROM ? WHERE ? LIMIT ?) r`, sel.From(), sel.narrow.And(sel.lead), most), []any{&n}, func() {})
	})
	return n < most, err
}

// lastID returns an id past which no row matches. Ids rise with the time of
// publication, give or take a moment, so it bisects for the selection's age.
func (sel Selection) lastID(ctx context.Context) (last int64, err error) {
	for _, name := range sel.tables {
		table := Q(name)
		query := Q(`SELECT coalesce(max(id), 0) FROM ?`, table)
		if !sel.before.IsZero() {
			query = Q(`
				WITH RECURSIVE span(low, high) AS (
					SELECT 0::bigint, max(id) FROM ?
					UNION ALL
					SELECT CASE WHEN young THEN low ELSE middle END, CASE WHEN young THEN middle ELSE high END
					FROM span, LATERAL (SELECT low + (high - low) / 2) m(middle), LATERAL (
						SELECT published_at > ?::timestamptz + interval '1 minute' FROM ? WHERE id >= middle ORDER BY id LIMIT 1) p(young)
					WHERE high - low > ?::bigint)
				SELECT coalesce(min(high), 0) FROM span`, table, sel.before, table, firstWidth)
		}
		id, err := Value[int64](ctx, sel.store, ByIndex, query)
		if err != nil {
			return 0, err
		}
		last = max(last, id)
	}
	return last, nil
}

// seek returns a query for the first id, at or past from, that could match.
func (sel Selection) seek(order Order, from int64) SQL {
	first, past, short := Q("min"), Q(">="), Q("<=")
	if order == NewestFirst {
		first, past, short = Q("max"), short, past
	}
	if sel.where == Incomplete().where {
		// Each listener's index leaps over marked rows. As a range of (listener, id), the primary key can't serve it.
		listeners := Q(`SELECT id FROM {schema}.listener`)
		if sel.listener.ID != 0 {
			listeners = Q(`SELECT ?::int`, sel.listener.ID)
		}
		return Q(`SELECT ?(p.id) FROM (?) l(id), LATERAL (
			SELECT id FROM {schema}.publication WHERE completed_at IS NULL AND (listener, id) ? (l.id, ?::bigint) AND listener ? l.id
			ORDER BY listener ?, id ? LIMIT 1) p`, first, listeners, past, from, short, Q(string(order)), Q(string(order)))
	}
	ids := Q(`(NULL::bigint)`)
	for _, table := range sel.tables {
		ids = Q(`?, ((SELECT ?(id) FROM `+table+` WHERE id ? ?::bigint))`, ids, first, past, from)
	}
	return Q(`SELECT ?(id) FROM (VALUES ?) t(id)`, first, ids)
}

// Count adds the selection's rows to the job, window by window, so they must not be on the move.
func (sel Selection) Count(ctx context.Context, job *Job) error {
	for w, err := range sel.Windows(ctx, OldestFirst, 0) {
		if err != nil {
			return err
		}
		n, err := Value[int](ctx, sel.store, ByIndex, Q(`SELECT count(*) FROM ? WHERE ?`, sel.From(), w.Where))
		if err != nil {
			return err
		}
		job.Add(n)
	}
	return nil
}

// CountAtOnce counts incomplete rows in one snapshot.
func (sel Selection) CountAtOnce(ctx context.Context) (int, error) {
	return Value[int](ctx, sel.store, ByAnyMeans, Q(`SELECT count(*) FROM ? WHERE ?`, sel.From(), sel.Where().And(sel.ByListener())))
}
