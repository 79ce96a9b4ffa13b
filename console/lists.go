package console

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/modulith/modulith/registry"
)

const (
	pageRows = 50
	// patience ends a search of a large table with what it has found, and a link to go on.
	patience = 400 * time.Millisecond
)

// A list is one page of rows, and where the next begins.
type list[T any] struct {
	Rows []T
	Next string
}

// A lister is one of the paged calls of the registry or the archive.
type lister[T any] func(context.Context, registry.Filter, registry.Page) ([]T, string, error)

func loadList[T any](ctx context.Context, c *console, p *page, newestFirst bool, find lister[T]) error {
	filter, err := p.filter()
	if err != nil {
		return err
	}
	rows, next, err := find(ctx, filter, registry.Page{After: p.Query.Get("after"), Limit: pageRows, NewestFirst: newestFirst, Patience: patience})
	if err != nil {
		return err
	}
	p.Data = list[T]{rows, next}
	if len(rows) > 0 || filter.Event == "" {
		return nil
	}
	known, near, err := c.registry.NearEvents(ctx, filter.Event)
	if err == nil && !known {
		p.Problem = fmt.Sprintf("no listener is subscribed to an event called %q", filter.Event)
		p.suggest("event", near)
	}
	return err
}

func (c *console) blocked(ctx context.Context, p *page) error {
	return loadList(ctx, c, p, false, c.registry.Blocked)
}

func (c *console) publications(ctx context.Context, p *page) error {
	return loadList(ctx, c, p, false, c.registry.List)
}

func (c *console) delayed(ctx context.Context, p *page) error {
	return loadList(ctx, c, p, false, c.registry.Delayed)
}

func (c *console) completed(ctx context.Context, p *page) error {
	return loadList(ctx, c, p, true, c.archive.List)
}

func (c *console) discarded(ctx context.Context, p *page) error {
	return loadList(ctx, c, p, true, c.registry.Discarded)
}

// An event is one of its publications whole, and the outcomes of all of them.
type event struct {
	Shown    registry.Publication
	Outcomes []registry.Publication
}

// event shows the publication with the given id. Given an event's id, it picks one that failed, if any did.
func (c *console) event(ctx context.Context, p *page) error {
	filter, err := p.filter()
	if err != nil {
		return err
	}
	var e event
	if len(filter.IDs) > 0 {
		if e.Shown, err = c.registry.Get(ctx, filter.IDs[0]); err != nil {
			return err
		}
		filter.EventID = e.Shown.EventID
	}
	if e.Outcomes, err = c.registry.Outcomes(ctx, filter.EventID); err != nil {
		return err
	}
	if len(filter.IDs) == 0 {
		failed := slices.IndexFunc(e.Outcomes, func(o registry.Publication) bool { return o.LastError != "" })
		if e.Shown, err = c.registry.Get(ctx, e.Outcomes[max(failed, 0)].ID); err != nil {
			return err
		}
	}
	p.Title, p.Data = line(200, e.Shown.Event), e
	return nil
}
