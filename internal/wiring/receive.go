package wiring

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/store"
)

// Received is an event from outside, which brings its own id, key and metadata.
type Received struct {
	// Except, if it is not 0, is a listener that does not get it.
	Except int

	entry   store.Entry
	pointer any
}

// Receive encodes a *T that came with a key and headers. Its error means that it can never be published as it is.
func (a *App) Receive(id uuid.UUID, event *catalog.Event, pointer any, key string, headers map[string]string) (*Received, error) {
	_, metadata, err := a.metadata(a.Propagator.Extract(context.Background(), propagation.MapCarrier(headers)))
	if err != nil {
		return nil, err
	}
	entry, err := a.encode(id, event, pointer, metadata)
	if err != nil {
		return nil, err
	}
	entry.Key = catalog.FitKey(cmp.Or(entry.Key, key))
	return &Received{entry: entry, pointer: pointer}, nil
}

// PublishReceived records received events in a transaction, in their order.
func (a *App) PublishReceived(ctx context.Context, tx bun.Tx, events []*Received) error {
	p := &Publishing{app: a, plan: a.plan.Load(), tx: tx, rowsOnly: true}
	if p.plan == nil {
		return errBeforeStart
	}
	values := make([]any, len(events))
	for i, r := range events {
		entry := r.entry
		if r.Except != 0 {
			entry.Skip = []int{r.Except}
		}
		p.route(entry, p.plan.Catalog.Named(entry.Event), r.pointer)
		values[i] = r.pointer
	}
	return a.observe(ctx, values, p.Record)
}
