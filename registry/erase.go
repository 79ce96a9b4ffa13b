package registry

import (
	"context"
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
// was sent to Kafka, a handler that is running, or events published after it began. An
// instance drops the rows that it has queued within about 200 ms, and may start one until then.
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
	found   uuid.UUIDs
	seen    map[uuid.UUID]bool
}

// place is a table that holds payloads.
type place struct {
	rows  search.Selection
	erase search.Change
	count *int
}

func (e *eraser) run(ctx context.Context) error {
	for _, p := range e.places() {
		if err := e.search(ctx, p); err != nil {
			return err
		}
	}
	return e.flush(ctx)
}

// places lists the tables in the order that events move through them, so that none slips past.
func (e *eraser) places() []place {
	all := func(source search.Source) search.Selection { return search.All(e.store, source) }
	delayed, marked, archived := all(search.Delayed()), all(search.Marked()), all(search.Archived())
	blank := search.Q(`NULL, '', NULL, NULL, ?::text`, ErasedReason)
	intact := all(search.Discarded()).And(search.Q(`(key, payload, metadata, last_error, reason) IS DISTINCT FROM (?)`, blank))
	scrub := search.Change{Order: search.OldestFirst, Statement: func(locked search.SQL) search.SQL {
		return search.Q(`UPDATE {schema}.discarded SET (key, payload, metadata, last_error, reason) = (?) WHERE id = ANY (?) RETURNING id`, blank, locked)
	}}
	return []place{
		{all(search.Rejected()), search.DeleteFrom("{schema}.inbox_rejected", "id"), &e.result.InboxRejected},
		{delayed, delayed.Delete(), &e.result.Delayed},
		{all(search.Incomplete()), discard(blank, ""), &e.result.Incomplete},
		{marked, marked.Delete(), &e.result.Completed},
		{archived, archived.Delete(), &e.result.Completed},
		{intact, scrub, &e.result.Discarded},
		{all(search.Outbox()), search.DeleteFrom("{schema}.outbox", "seq"), &e.result.Outbox},
	}
}

// search gathers the subject's events from one table.
func (e *eraser) search(ctx context.Context, p place) error {
	candidates, payloads := p.rows.By("Key", e.subject.likely()), search.Q(`NULL::bytea`)
	if e.subject.Key == "" {
		candidates, payloads = p.rows.And(search.Q(`(? OR substr(payload, 1, 1) <> '{')`, e.subject.likely())), search.Q(`payload`)
	}
	for w, err := range candidates.Windows(ctx, search.OldestFirst, 0) {
		if err != nil {
			return err
		}
		var id int64
		var eventID uuid.UUID
		var payload []byte
		var strays []int64 // rows without an event id, which only the inbox can have
		query := search.Q(`SELECT id, coalesce(event_id::text, ?), ? FROM ? WHERE ?`, uuid.Nil.String(), payloads, p.rows.From(), w.Where)
		err := search.InTx(ctx, e.store, search.ByIndex, func(tx search.Tx) error {
			return tx.Each(ctx, query, []any{&id, &eventID, &payload}, func() {
				switch {
				case !e.matches(payload):
				case eventID == uuid.Nil:
					strays = append(strays, id)
				case !e.seen[eventID]:
					e.seen[eventID], e.found = true, append(e.found, eventID)
				}
			})
		})
		if err == nil && len(strays) > 0 {
			err = e.erase(ctx, p, p.rows.By("IDs", search.Q(`id = ANY (?)`, search.IDs(strays))))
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
			for _, p := range e.places() {
				if err := e.erase(ctx, p, p.rows.By("EventID", search.Q(`event_id = ANY (?)`, search.UUIDs(events))).And(condition)); err != nil {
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

func (e *eraser) erase(ctx context.Context, p place, rows search.Selection) error {
	before := e.job.Done
	err := rows.Apply(ctx, e.job, p.erase)
	*p.count += e.job.Done - before
	return err
}
