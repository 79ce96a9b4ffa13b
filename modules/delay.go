package modules

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
)

// PublishAt is like [Module.Publish], but the event waits until the database's
// clock shows at. Then it goes to the listeners that are subscribed by then, and
// takes its place in its key's order. While it waits it holds nothing back, and
// resubmission leaves it alone. A time in the past means now.
//
// It returns the event's id, for [Module.Cancel].
func (m *Module) PublishAt(ctx context.Context, db bun.IDB, at time.Time, event any) (uuid.UUID, error) {
	if at.IsZero() {
		return uuid.Nil, published(ErrNoTime)
	}
	id, err := wiring.Open(*m).Delay(ctx, db, "", store.Due{At: at}, event)
	return id, published(err)
}

// PublishAfter is like [Module.PublishAt], for the moment d from now by the database's clock.
func (m *Module) PublishAfter(ctx context.Context, db bun.IDB, d time.Duration, event any) (uuid.UUID, error) {
	id, err := wiring.Open(*m).Delay(ctx, db, "", store.Due{After: d}, event)
	return id, published(err)
}

// Cancel withdraws a delayed event in the transaction db. If it reports true
// and db commits, no listener gets the event. It reports false if the event is
// unknown, cancelled already, or was published when it came due.
func (m *Module) Cancel(ctx context.Context, db bun.IDB, eventID uuid.UUID) (bool, error) {
	cancelled, err := wiring.Open(*m).Cancel(ctx, db, eventID)
	return cancelled, published(err)
}
