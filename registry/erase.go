package registry

import (
	"context"
	"iter"
	"slices"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
)

// Erasure counts what [Registry.Erase] removed.
type Erasure struct {
	Events int
	// The rows of those events, by where they were.
	Delayed, Incomplete, Completed, Discarded, Outbox, InboxRejected int

	// Unsearched counts the rows that an erasure by field could not look into,
	// because their payload is not JSON. If it is not 0, erase by key as well.
	Unsearched int
}

// ErasedReason is the Reason of a discarded publication whose content was erased.
const ErasedReason = "erased"

// Erase removes a subject's events from every table of the schema. If one row of
// an event matches, all of its rows go, whatever their own key.
//
// Incomplete and discarded publications leave a record among the discarded, without
// key, payload, metadata or error, and with [ErasedReason]. Erase does not reach what
// was sent to Kafka, a handler that is running, or events published after it began.
func (r *Registry) Erase(ctx context.Context, subject Subject, options ...Option) (Erasure, error) {
	if err := subject.check(); err != nil {
		return Erasure{}, err
	}
	e := &eraser{Registry: r, subject: subject, job: search.NewJob(options), seen: map[uuid.UUID]bool{}}
	err := e.run(ctx)
	return e.result, err
}

// eraseEvents is how many events are gathered before they are erased. Each
// round reads all incomplete rows, which have no index by event.
const eraseEvents = 20_000

type eraser struct {
	*Registry
	subject Subject
	job     *search.Job
	result  Erasure
	places  []place
	found   uuid.UUIDs
	seen    map[uuid.UUID]bool
}

// place is a table that holds payloads.
type place struct {
	from    search.SQL
	eventID string // the column
	// windows divides the rows that meet a condition.
	windows func(ctx context.Context, condition search.SQL) iter.Seq2[search.Window, error]
	// erase erases the rows of events that meet a condition, and adds them to the job.
	erase func(ctx context.Context, events, condition search.SQL) error
	count *int
}

func (e *eraser) run(ctx context.Context) error {
	if err := e.findPlaces(ctx); err != nil {
		return err
	}
	for _, p := range e.places {
		if err := e.search(ctx, p); err != nil {
			return err
		}
	}
	return e.flush(ctx)
}

// findPlaces lists the tables in the order that rows move through them, so that none slips past.
func (e *eraser) findPlaces(ctx context.Context) error {
	all := func(source search.Source) search.Selection { return search.All(e.store, source) }
	delayed, marked, archived := all(search.Delayed()), all(search.Marked()), all(search.Archived())
	intact := all(search.Discarded()).And(search.Q(`(key, payload, metadata, last_error, reason) IS DISTINCT FROM (NULL, '', NULL, NULL, ?::text)`, ErasedReason))
	blank := search.Q(`NULL, '', NULL, NULL, ?::text`, ErasedReason)
	scrub := search.Change{Order: search.OldestFirst, Statement: func(locked search.SQL) search.SQL {
		return search.Q(`UPDATE {schema}.discarded SET (key, payload, metadata, last_error, reason) = (?) WHERE id = ANY (?) RETURNING id`, blank, locked)
	}}
	e.places = []place{
		e.numbered(delayed, delayed.Delete(), &e.result.Delayed),
		e.numbered(all(search.Incomplete()), discard(blank), &e.result.Incomplete),
		e.numbered(marked, marked.Delete(), &e.result.Completed),
		e.numbered(archived, archived.Delete(), &e.result.Completed),
		e.numbered(intact, scrub, &e.result.Discarded),
	}
	tables, err := search.Query(ctx, e.store, search.ByAnyMeans, search.Column[string],
		search.Q(`SELECT tablename::text FROM pg_tables WHERE schemaname = ?`, e.store.Schema))
	if slices.Contains(tables, "outbox") {
		e.places = append(e.places, e.unnumbered("outbox", "id", &e.result.Outbox))
	}
	if slices.Contains(tables, "inbox_rejected") {
		e.places = append(e.places, e.unnumbered("inbox_rejected", "event_id", &e.result.InboxRejected))
	}
	return err
}

// search gathers the subject's events from one table.
func (e *eraser) search(ctx context.Context, p place) error {
	candidates, payloads := e.subject.likely(), search.Q(`NULL::bytea`)
	if e.subject.Key == "" {
		candidates, payloads = search.Q(`(? OR substr(payload, 1, 1) <> '{')`, candidates), search.Q(`payload`)
	}
	for w, err := range p.windows(ctx, candidates) {
		if err != nil {
			return err
		}
		var eventID uuid.NullUUID
		var at string
		var payload []byte
		var strays []string // rows without an event id, which only the inbox can have
		query := search.Q(`SELECT `+p.eventID+`::text, ctid::text, ? FROM ? WHERE ?`, payloads, p.from, w.Where)
		err := search.InTx(ctx, e.store, search.ByIndex, func(tx search.Tx) error {
			return tx.Each(ctx, query, []any{&eventID, &at, &payload}, func() {
				switch {
				case !e.matches(payload):
				case !eventID.Valid || eventID.UUID == uuid.Nil:
					strays = append(strays, at)
				case !e.seen[eventID.UUID]:
					e.seen[eventID.UUID], e.found = true, append(e.found, eventID.UUID)
				}
			})
		})
		if err == nil && len(strays) > 0 {
			err = e.eraseIn(ctx, p, search.Q(`ctid = ANY (?::tid[])`, search.Texts(strays)), e.subject.likely())
		}
		if err == nil && len(e.found) >= eraseEvents {
			err = e.flush(ctx)
		}
		if err != nil {
			return err
		}
		e.job.Add(0)
	}
	return nil
}

func (e *eraser) matches(payload []byte) bool {
	if e.subject.Key != "" {
		return true
	}
	found, isJSON := e.subject.inspect(payload)
	if !isJSON {
		e.result.Unsearched++
	}
	return found
}

// flush erases the events found so far. The rows by which they were found go
// last, so that a call which is interrupted and repeated finds them again.
func (e *eraser) flush(ctx context.Context) error {
	likely := e.subject.likely().Opaque()
	for events := range slices.Chunk(e.found, eraseEvents) {
		for _, condition := range []search.SQL{search.Q(`NOT ?`, likely), likely} {
			for _, p := range e.places {
				if err := e.eraseIn(ctx, p, search.Q(p.eventID+` = ANY (?)`, search.UUIDs(events)), condition); err != nil {
					return err
				}
			}
		}
		e.result.Events += len(events)
	}
	if e.found = nil; !e.job.DryRun {
		clear(e.seen) // they can't be found again
	}
	return nil
}

func (e *eraser) eraseIn(ctx context.Context, p place, events, condition search.SQL) error {
	before := e.job.Done
	err := p.erase(ctx, events, condition)
	*p.count += e.job.Done - before
	return err
}

// numbered returns the place of a table whose rows have ids.
func (e *eraser) numbered(sel search.Selection, change search.Change, count *int) place {
	return place{
		from: sel.From(), eventID: "event_id", count: count,
		windows: func(ctx context.Context, condition search.SQL) iter.Seq2[search.Window, error] {
			if e.subject.Key != "" {
				return sel.By("Key", condition).Windows(ctx, search.OldestFirst, 0)
			}
			return sel.And(condition).Windows(ctx, search.OldestFirst, 0)
		},
		erase: func(ctx context.Context, events, condition search.SQL) error {
			return sel.By("EventID", events).And(condition).Apply(ctx, e.job, change)
		},
	}
}

// unnumbered returns the place of a table whose rows are never updated, and that is walked by blocks.
func (e *eraser) unnumbered(table, eventID string, count *int) place {
	from := search.Q(`{schema}.` + table)
	return place{
		from: from, eventID: eventID, count: count,
		windows: func(ctx context.Context, condition search.SQL) iter.Seq2[search.Window, error] {
			return search.Blocks(ctx, e.store, table, condition)
		},
		erase: func(ctx context.Context, events, condition search.SQL) error {
			statement := `WITH erased AS (DELETE FROM ? WHERE ? RETURNING 1) SELECT count(*) FROM erased`
			if e.job.DryRun {
				statement = `SELECT count(*) FROM ? WHERE ?`
			}
			for w, err := range search.Blocks(ctx, e.store, table, events.And(condition)) {
				if err != nil {
					return err
				}
				n, err := search.Value[int](ctx, e.store, search.ByIndex, search.Q(statement, from, w.Where))
				if err != nil {
					return err
				}
				e.job.Add(n)
			}
			return nil
		},
	}
}
