package registry

import (
	"context"

	"github.com/modulith/modulith/internal/search"
)

// Resubmit makes the matching publications that are set aside due now, and
// returns how many. The instances that own them run them within a moment.
//
// It leaves alone those that are already due or running, those whose handler
// asked to wait, and dead ones unless the filter names that state or their ids.
// A dead one gets its whole give-up age again.
func (r *Registry) Resubmit(ctx context.Context, filter Filter, options ...Option) (int, error) {
	sel, err := search.Select(ctx, r.store, search.Incomplete(), search.Filter(filter))
	if err != nil {
		return 0, err
	}
	if filter.IDs == nil {
		sel = sel.Through(search.Q(`hold IS NOT NULL`))
	}
	sel = sel.And(search.Q(`hold NOT IN ('asked', 'handover') AND (due_at IS NULL OR due_at > {schema}.clock())`))
	if filter.IDs == nil && filter.States == nil {
		sel = sel.And(search.Q(`state <> 'dead'`))
	}
	job := search.NewJob(options)
	// Whoever holds such a row is resubmitting or deleting it. The hold stays, and keeps the key in order.
	err = sel.Apply(ctx, job, search.Change{Order: search.OldestFirst, SkipLocked: true, Statement: func(locked search.SQL) search.SQL {
		return search.Q(`
			UPDATE {schema}.publication SET due_at = {schema}.clock(), state = 'pending',
				first_failed_at = CASE WHEN state <> 'dead' THEN first_failed_at END
			WHERE id = ANY (?) RETURNING id`, locked)
	}})
	return job.Done, err
}
