package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/store"
)

const (
	defaultRows = 100
	mostRows    = 1000
	pageBytes   = 4 << 20
)

// Page has the fields of registry.Page, which documents them.
type Page struct {
	After       string
	Limit       int
	NewestFirst bool
	Patience    time.Duration
}

// Rows returns how many rows the page may have.
func (p Page) Rows() (int, error) { return p.RowsUpTo(mostRows) }

// RowsUpTo is Rows for a list with a limit of its own.
func (p Page) RowsUpTo(most int) (int, error) {
	if p.Limit < 0 {
		return 0, fmt.Errorf("%w: the page's limit is %d; it can't be negative", ErrBadFilter, p.Limit)
	}
	return min(cmp.Or(p.Limit, defaultRows), most), nil
}

// BadCursor returns the error for an After that the list did not give out.
func (p Page) BadCursor() error {
	return fmt.Errorf("%w: %.40q is no place in this list; pass what the previous page returned", ErrBadFilter, p.After)
}

// Row has the fields of registry.Publication, which documents them.
type Row = struct {
	ID            int64
	EventID       uuid.UUID
	Listener      string
	Event         string
	Version       int
	Key           string
	Payload       []byte
	Size          int
	Metadata      map[string]string
	PublishedAt   time.Time
	Attempts      int
	State         State
	Hold          string
	DueAt         time.Time
	FirstFailedAt time.Time
	LastFailedAt  time.Time
	LastError     string
	CompletedAt   time.Time
	DiscardedAt   time.Time
	Reason        string
	DiscardedBy   string
}

type metadata map[string]string

func (m *metadata) Scan(value any) error {
	stored, _ := value.(string)
	*m, _ = store.DecodeMetadata(stored)
	return nil
}

func rowFields(r *Row) []any {
	return []any{&r.ID, &r.EventID, &r.Listener, &r.Event, &r.Version, &r.Key, &r.Payload, &r.Size, (*metadata)(&r.Metadata),
		(*Time)(&r.PublishedAt), &r.Attempts, &r.State, &r.Hold, (*Time)(&r.DueAt), (*Time)(&r.FirstFailedAt), (*Time)(&r.LastFailedAt),
		&r.LastError, (*Time)(&r.CompletedAt), (*Time)(&r.DiscardedAt), &r.Reason, &r.DiscardedBy}
}

// Detail says whether to read payloads.
type Detail string

// The two levels of detail.
const (
	WithPayload    Detail = "payload"
	WithoutPayload Detail = "NULL::bytea"
)

// Read returns the rows of several selections from one snapshot, so that a row
// which moves between them is seen exactly once. They come in the order of their ids.
func Read[P ~Row](ctx context.Context, detail Detail, selections ...Selection) ([]P, error) {
	var union SQL
	for i, sel := range selections {
		if i > 0 {
			union = Q(`? UNION ALL `, union)
		}
		// A merged listener's name leads to the listener that it was merged into.
		union = Q(`?SELECT id, event_id::text, coalesce((
				SELECT current.name FROM {schema}.listener l JOIN {schema}.listener_name n USING (name)
				JOIN {schema}.listener current ON current.id = n.listener WHERE l.id = r.listener), ''),
			event, version, coalesce(key, ''), `+string(detail)+`, octet_length(payload), metadata, published_at, attempts, `+sel.columns+`
			FROM ? r WHERE ?`, union, sel.From(), sel.Where())
	}
	rows, err := Query(ctx, selections[0].store, ByAnyMeans, rowFields, union)
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.ID, b.ID) })
	converted := make([]P, len(rows))
	for i, row := range rows {
		converted[i] = P(row)
	}
	return converted, err
}

// List returns a page of the rows of a source that match a filter, and the next page's After.
func List[P ~Row](ctx context.Context, s *store.Store, source Source, f Filter, page Page) (rows []P, next string, err error) {
	// All the rows that were found may be gone by the time that they are read.
	for {
		if rows, next, err = list[P](ctx, s, source, f, page); err != nil || len(rows) > 0 || next == "" || page.Patience > 0 {
			return rows, next, err
		}
		page.After = next
	}
}

func list[P ~Row](ctx context.Context, s *store.Store, source Source, f Filter, page Page) (rows []P, next string, err error) {
	began := time.Now()
	limit, err := page.Rows()
	if err != nil {
		return nil, "", err
	}
	after, err := strconv.ParseUint(cmp.Or(page.After, "0"), 10, 62)
	if err != nil {
		return nil, "", page.BadCursor()
	}
	sel, err := Select(ctx, s, source, f)
	if err != nil {
		return nil, "", err
	}
	order := OldestFirst
	if page.NewestFirst {
		order = NewestFirst
	}
	var found []Ref
	var ids []int64
	for w, err := range sel.Windows(ctx, order, int64(after)) {
		if err != nil {
			return nil, "", err
		}
		refs, err := sel.refs(ctx, w, order)
		if err != nil {
			return nil, "", err
		}
		found = append(found, refs...)
		if ids = take(found, limit, pageBytes); len(ids) < len(found) {
			next = strconv.FormatInt(ids[len(ids)-1], 10)
			break
		} else if w.End != 0 && (len(ids) == limit || page.Patience > 0 && time.Since(began) > page.Patience) {
			next = strconv.FormatInt(w.End, 10)
			break
		}
	}
	rows, err = Read[P](ctx, WithPayload, sel.Through(Q(`id = ANY (?)`, IDs(ids))))
	if page.NewestFirst {
		slices.Reverse(rows)
	}
	return rows, next, err
}
