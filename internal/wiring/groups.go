package wiring

import (
	"context"

	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
)

// Groups lets one call of a Raw, External listener take up to Size events, each of another key,
// whose keys are in one group. Handle may return [dispatch.RowErrors]. Unlike a batch, each
// event keeps its own context, span and outcome.
type Groups struct {
	Size int
	Of   lanes.Grouping
}

// runGroup gives each delivery the context and the telemetry that it would have alone.
func (s *subscriber) runGroup(ctx context.Context, rows []*store.Publication, deliveries []Delivery) (err error) {
	var ends []func(error)
	observed := s.telemetry.Active(ctx)
	contexts := make([]deliveryContext, len(deliveries))
	for i := range deliveries {
		own := ctx
		if metadata := deliveries[i].Metadata; metadata != nil {
			own = s.app.Propagator.Extract(own, propagation.MapCarrier(metadata))
		}
		if observed {
			var end func(error)
			own, end = s.telemetry.Begin(own, rows[i:i+1])
			ends = append(ends, end)
		}
		contexts[i] = deliveryContext{Context: own, deliveries: deliveries[i : i+1]}
		deliveries[i].Context = &contexts[i]
	}
	err = telemetry.ErrPanic
	defer func() {
		for i, end := range ends {
			end(dispatch.ErrorOf(err, rows[i].ID))
		}
	}()
	return s.Handle(ctx, nil, deliveries)
}
