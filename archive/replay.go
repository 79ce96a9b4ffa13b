package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/registry"
)

// Replay publishes the completed events that match to one listener again, and
// returns how many. They keep their order, event id, key, payload and metadata,
// and come after what the listener is owed already. Each event comes once,
// however many listeners completed it, and also if this one did.
//
// The filter's Listener says whose completed publications to read, and is usually
// empty. Only events that the target is subscribed to are replayed, so a new
// listener must have started once; if there can be none, the error is
// [registry.ErrNotSubscribed]. Events that it is still owed are left out.
func (a *Archive) Replay(ctx context.Context, listener string, filter registry.Filter, options ...registry.Option) (int, error) {
	target, err := search.FindListener(ctx, a.store, listener)
	if err != nil {
		return 0, err
	}
	sel, err := search.Select(ctx, a.store, search.Completed(), search.Filter(filter))
	if err != nil {
		return 0, err
	}
	events, err := a.subscriptions(ctx, target, filter.Event)
	if err != nil {
		return 0, err
	}
	began, err := search.Now(ctx, a.store)
	if err != nil {
		return 0, err
	}
	r := &replay{
		store: a.store, target: target, job: search.NewJob(options), skip: map[uuid.UUID]bool{}, settled: began.Add(-commitLag),
		sel: sel.And(search.Q(`event = ANY (?)`, search.Texts(events))).EndedBy("completed_at", began),
	}
	err = r.sel.BatchesByPlace(ctx, func(ids []int64) error { return r.batch(ctx, ids) })
	return r.job.Done, err
}

// subscriptions returns the target's events, or those of them that event names if that is set.
func (a *Archive) subscriptions(ctx context.Context, target search.Listener, event string) ([]string, error) {
	which, what := search.Q(`true`), "any event"
	if event != "" {
		var err error
		if which, err = search.EventIs(ctx, a.store, event); err != nil {
			return nil, err
		}
		what = fmt.Sprintf("%q", event)
	}
	events, err := search.Query(ctx, a.store, search.ByAnyMeans, search.Column[string],
		search.Q(`SELECT event FROM {schema}.subscription WHERE listener = ? AND ?`, target.ID, which))
	if err == nil && len(events) == 0 {
		err = fmt.Errorf("listener %q is %w to %s; start an instance in which it listens to the event first", target.Name, registry.ErrNotSubscribed, what)
	}
	return events, err
}

// commitLag is more than passes between a completion's time and its commit.
const commitLag = 30 * time.Second

// replay is one call of Replay. An event is replayed at the first of its rows, by place. For a row that
// completed long enough ago, the database tells which that is. A recent one may have been
// invisible when its batch was read, so recent events are remembered instead.
type replay struct {
	store   *store.Store
	target  search.Listener
	sel     search.Selection
	job     *search.Job
	settled time.Time          // completions before it are all visible
	skip    map[uuid.UUID]bool // events that the target is owed, and recent ones already replayed
	owedTo  int64              // the target's rows up to this id are accounted for
}

// original is the row that an event is copied from.
type original struct {
	id      int64
	eventID uuid.UUID
	key     string
	recent  bool
}

func (r *replay) batch(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		r.job.Add(0)
		return nil
	}
	var replayed int
	err := search.InTx(ctx, r.store, search.ByIndex, func(tx search.Tx) error {
		// Two replays to one listener take turns, so each sees the other's rows as owed.
		// Starting parallel workers for a batch's sort would take longer than the batch.
		if err := tx.Exec(ctx, search.Q(`
			SELECT pg_advisory_xact_lock(hashtext('{schema}.replay'), ?::int), set_config('max_parallel_workers_per_gather', '0', true)`, r.target.ID)); err != nil {
			return err
		}
		if err := r.noteOwed(ctx, tx); err != nil {
			return err
		}
		originals, err := r.originals(ctx, tx, ids)
		if err != nil {
			return err
		}
		var from []int64
		var shards []int
		for _, o := range originals {
			if r.skip[o.eventID] {
				continue
			} else if o.recent {
				r.skip[o.eventID] = true
			}
			from, shards = append(from, o.id), append(shards, store.Shard(o.key, o.eventID))
		}
		if r.job.DryRun {
			replayed = len(from)
			return nil
		}
		// Ids are drawn after ORDER BY, so they follow the original order.
		return tx.Each(ctx, search.Q(`
			WITH recorded AS (
				INSERT INTO {schema}.publication (event_id, event, version, key, shard, payload, metadata, listener)
				SELECT event_id, event, version, key, o.shard, payload, `+search.MetadataOfCopy+`, ?::int
				FROM unnest(?, ?::int[]) WITH ORDINALITY o(source, shard, n), LATERAL (SELECT * FROM {schema}.completed WHERE id = o.source OFFSET 0) c
				ORDER BY n RETURNING id)
			SELECT count(*), greatest(max(id), ?::bigint) FROM recorded`, r.target.ID, search.IDs(from), store.Ints(shards), r.owedTo),
			[]any{&replayed, &r.owedTo}, func() {})
	})
	if err == nil {
		r.job.Add(replayed)
	}
	return err
}

// noteOwed reads the target's incomplete rows, each only once: they have no index by event.
func (r *replay) noteOwed(ctx context.Context, tx search.Tx) error {
	var eventID uuid.UUID
	return tx.Each(ctx, search.Q(`
		SELECT id, event_id::text FROM {schema}.publication
		WHERE (listener, id) > (?::int, ?::bigint) AND listener <= ?::int AND completed_at IS NULL ORDER BY listener, id`, r.target.ID, r.owedTo, r.target.ID),
		[]any{&r.owedTo, &eventID}, func() { r.skip[eventID] = true })
}

// originals returns a row to copy for each of ids that is not preceded by a settled row of its event.
//
// A Kafka route may have given its own row another key. So the copy is of the target's own
// row if there is one, and else of a row that was not bound for Kafka.
func (r *replay) originals(ctx context.Context, tx search.Tx, ids []int64) ([]original, error) {
	return search.Rows(ctx, tx, func(o *original) []any { return []any{&o.id, &o.eventID, &o.key, &o.recent} }, search.Q(`
		SELECT o.id, c.event_id::text, coalesce(o.key, ''), c.completed_at >= ?::timestamptz
		FROM (SELECT *, `+search.Place+` AS place FROM {schema}.completed) c, LATERAL (
			SELECT id, key, bool_or((`+search.Place+`, id) < (c.place, c.id) AND completed_at < ?::timestamptz AND ?) OVER () AS preceded
			FROM {schema}.completed WHERE event_id = c.event_id
			ORDER BY ? DESC, listener = ANY (ARRAY(SELECT id FROM {schema}.listener WHERE starts_with(name, ?))), id LIMIT 1) o
		WHERE c.id = ANY (?) AND NOT o.preceded ORDER BY c.place, c.id`,
		r.settled, r.settled, r.sel.Where().Opaque(), r.target.Owns(), wiring.ExternalModule+".", search.IDs(ids)))
}
