package wiring

import (
	"context"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/store"
)

// Delay records an event that is published when it is due: for the named listener, or for every subscriber.
func (a *App) Delay(ctx context.Context, db bun.IDB, listener string, due store.Due, value any) (id uuid.UUID, err error) {
	err = a.observe(ctx, []any{value}, func(ctx context.Context) (err error) {
		id, err = a.delay(ctx, db, listener, due, value)
		return err
	})
	return id, err
}

func (a *App) delay(ctx context.Context, db bun.IDB, listener string, due store.Due, value any) (uuid.UUID, error) {
	p, err := a.Begin(ctx, db)
	if err != nil {
		return uuid.Nil, err
	}
	event, err := p.plan.Catalog.Of(value)
	if err == nil && listener != "" {
		err = p.address(ctx, listener, event)
	}
	if err != nil {
		return uuid.Nil, err
	}
	id := uuid.Must(uuid.NewV7())
	p.rowsOnly = true
	if err := p.Add(id, event, value); err != nil {
		return uuid.Nil, err
	}
	for _, entry := range p.entries {
		if err := a.Store.Delay(ctx, p.tx.Tx, entry, due); err != nil {
			return uuid.Nil, explain(err)
		}
	}
	return id, nil
}

// Cancel deletes a delayed event, and reports whether it was still waiting.
func (a *App) Cancel(ctx context.Context, db bun.IDB, id uuid.UUID) (bool, error) {
	p, err := a.Begin(ctx, db)
	if err != nil {
		return false, err
	}
	cancelled, err := a.Store.CancelDelayed(ctx, p.tx.Tx, id)
	return cancelled, explain(err)
}
