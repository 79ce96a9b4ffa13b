package registry

import (
	"context"
	"strings"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
)

// Discard gives up the matching incomplete publications, and returns how many.
// They are kept with the reason (see [Registry.Discarded]), and the keys that
// they held go on. An instance drops the rows that it has queued within about
// 200 ms, and may start one until then. A handler that has started is not
// interrupted, but a transactional one can no longer commit.
//
// It refuses an empty filter and a blank reason.
func (r *Registry) Discard(ctx context.Context, filter Filter, reason string, options ...Option) (int, error) {
	if search.Filter(filter).Empty() {
		return 0, ErrEmptyFilter
	}
	if reason = strings.TrimSpace(reason); reason == "" {
		return 0, ErrNoReason
	}
	sel, err := search.Select(ctx, r.store, search.Incomplete(), search.Filter(filter))
	if err != nil {
		return 0, err
	}
	job := search.NewJob(options)
	err = sel.Apply(ctx, job, discard(search.Q(`key, payload, metadata, last_error, ?::text`, store.CleanText(reason)), job.By))
	return job.Done, err
}

// discard moves incomplete rows to the discarded table, with the given key,
// payload, metadata, error and reason.
//
// It goes from the newest row back. Otherwise a key's head could go first, and
// set free the rows behind it before their batch came. The rewind makes owners
// drop the rows that they have queued in memory.
func discard(kept search.SQL, by string) search.Change {
	return search.Change{Order: search.NewestFirst, Statement: func(locked search.SQL) search.SQL {
		return search.Q(`
			WITH gone AS (DELETE FROM {schema}.publication WHERE id = ANY (?) RETURNING *),
			rewound AS (INSERT INTO {schema}.rewind (listener, id, forget) SELECT listener, min(id), true FROM gone GROUP BY listener)
			INSERT INTO {schema}.discarded (id, published_at, event_id, listener, version, attempts, event, key, payload, metadata, last_error, reason, discarded_by)
			SELECT id, published_at, event_id, listener, version, attempts, event, ?, coalesce(nullif(?::text, ''), session_user)
			FROM gone RETURNING id`, locked, kept, store.CleanText(strings.TrimSpace(by)))
	}}
}
