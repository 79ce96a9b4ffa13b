package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

// Archive is the completed publications of one schema. It is safe for
// concurrent use, also beside any number of running instances.
type Archive struct {
	store *store.Store
}

// New returns the archive in schema, or in "modulith" if that is empty. It does
// not touch the database.
func New(db *bun.DB, schema string) *Archive {
	return &Archive{store: store.New(db, schema)}
}

// Count returns how many completed publications match. Unless the filter has a
// key or an id, that takes a pass over all of them.
func (a *Archive) Count(ctx context.Context, filter registry.Filter) (int, error) {
	sel, err := search.Select(ctx, a.store, search.Completed(), search.Filter(filter))
	if err != nil {
		return 0, err
	}
	job := search.NewJob(nil)
	if err := sel.Count(ctx, job); err != nil {
		return 0, err
	}
	return job.Done, nil
}

// List returns a page of the completed publications that match, oldest first.
func (a *Archive) List(ctx context.Context, filter registry.Filter, page registry.Page) (rows []registry.Publication, next string, err error) {
	return search.List[registry.Publication](ctx, a.store, search.Completed(), search.Filter(filter), search.Page(page))
}

// Purge deletes the completed publications that match, and returns how many.
// Here too, the filter's age counts from publication. It refuses an empty filter.
func (a *Archive) Purge(ctx context.Context, filter registry.Filter, options ...registry.Option) (int, error) {
	if search.Filter(filter).Empty() {
		return 0, registry.ErrEmptyFilter
	}
	job := search.NewJob(options)
	for _, source := range []search.Source{search.Archived(), search.Marked()} {
		sel, err := search.Select(ctx, a.store, source, search.Filter(filter))
		if err != nil {
			return job.Done, err
		}
		if err := sel.Apply(ctx, job, sel.Delete()); err != nil {
			return job.Done, err
		}
	}
	return job.Done, nil
}

// Expire deletes the publications that were completed or discarded longer ago
// than retention, and returns how many. Any number of instances may run it at once.
func (a *Archive) Expire(ctx context.Context, retention time.Duration, options ...registry.Option) (int, error) {
	if retention <= 0 {
		return 0, fmt.Errorf("%w: a retention of %v would delete everything; give a positive one", registry.ErrBadFilter, retention)
	}
	now, err := search.Now(ctx, a.store)
	if err != nil {
		return 0, err
	}
	cutoff, job := now.Add(-retention), search.NewJob(options)
	for _, sel := range []search.Selection{
		search.All(a.store, search.Archived()).EndedBy("completed_at", cutoff),
		search.All(a.store, search.Marked()).EndedBy("completed_at", cutoff),
		search.All(a.store, search.Discarded()).EndedBy("discarded_at", cutoff),
	} {
		change := sel.Delete()
		change.SkipLocked = true // another instance is deleting them, or the next run will
		if err := sel.Apply(ctx, job, change); err != nil {
			return job.Done, err
		}
	}
	return job.Done, nil
}
