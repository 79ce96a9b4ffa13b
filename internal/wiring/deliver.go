package wiring

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
)

// Info has the fields of listener.Info, which explains them.
type Info struct {
	EventID       uuid.UUID
	PublicationID int64
	Event         string
	Version       int
	Key           string
	Attempt       int
	PublishedAt   time.Time
	Metadata      map[string]string
}

// Delivery is one event on its way to a handler.
type Delivery struct {
	Info
	Type     *catalog.Event
	Payload  []byte // as stored, in Info.Version
	Optional string // the fields that the payload's writer may have omitted
	Value    any    // a *T, once decoded

	Context context.Context // its own, if the listener has Groups
}

// Decode sets Value, unless it is set. Its error makes the publication dead.
func (d *Delivery) Decode() (err error) {
	if d.Value == nil {
		if d.Value, err = d.Type.Decode(d.Payload, d.Version, d.Optional); err != nil {
			return &dispatch.PermanentError{Err: err}
		}
	}
	return nil
}

// A subscriber is a listener that the database knows.
type subscriber struct {
	*Listener
	id     int
	app    *App
	events map[string]*catalog.Event // by every stored name

	telemetry *telemetry.Listener
}

func (s *subscriber) dispatched() dispatch.Listener {
	return dispatch.Listener{
		ID: s.id, Name: s.ID(), Concurrency: s.Concurrency, Batch: max(1, s.Batch, s.Groups.Size), Group: s.Groups.Of, Timeout: s.Timeout, Retry: s.Retry,
		Ordered: !s.Unordered, Transactional: s.Transactional, External: s.External, Handle: s.deliver, Settled: s.telemetry.Settled,
	}
}

// deliver decodes rows and calls the handler with those that it wants.
func (s *subscriber) deliver(ctx context.Context, rows []*store.Publication, transact dispatch.Transact) error {
	deliveries := make([]Delivery, 0, len(rows))
	for _, row := range rows {
		d, err := s.open(row)
		if err != nil {
			return err
		}
		if s.Raw || s.wants(d.Type, d.Value) {
			deliveries = append(deliveries, d)
		}
	}
	if s.Groups.Of != nil {
		return s.runGroup(ctx, rows, deliveries)
	}
	// bun hands the context of BeginTx to nested transactions, so it has to be complete by then.
	// A batch has many publishers, and so takes none's trace or tenant.
	if s.Batch == 0 && len(deliveries) == 1 && deliveries[0].Metadata != nil {
		ctx = s.app.Propagator.Extract(ctx, propagation.MapCarrier(deliveries[0].Metadata))
	}
	if len(deliveries) > 0 && s.telemetry.Active(ctx) {
		return s.telemetry.Attempt(ctx, rows, func(ctx context.Context) error { return s.run(ctx, deliveries, transact) })
	}
	return s.run(ctx, deliveries, transact)
}

func (s *subscriber) run(ctx context.Context, deliveries []Delivery, transact dispatch.Transact) error {
	ctx = WithDeliveries(ctx, deliveries, s.Batch > 0)
	if !s.Transactional {
		return s.handle(ctx, nil, deliveries)
	}
	return transact(ctx, func(ctx context.Context, tx bun.Tx) error { return s.handle(ctx, tx, deliveries) })
}

func (s *subscriber) handle(ctx context.Context, db bun.IDB, deliveries []Delivery) error {
	if len(deliveries) == 0 {
		return nil
	}
	return s.Handle(ctx, db, deliveries)
}

func (s *subscriber) open(row *store.Publication) (Delivery, error) {
	event := s.events[row.Event]
	if event == nil {
		return Delivery{}, &dispatch.UnknownError{Err: fmt.Errorf(
			"this build's listener does not take event %s; run a build that does, declare the name with Formerly, or retire the subscription", row.Event)}
	} else if row.Version > event.Version {
		return Delivery{}, &dispatch.UnknownError{Err: fmt.Errorf(
			"event %s has version %d and this build knows %d; run a newer build", row.Event, row.Version, event.Version)}
	}
	d := Delivery{Type: event, Payload: row.Payload, Info: Info{
		EventID: row.EventID, PublicationID: row.ID, Event: event.Name, Version: row.Version,
		Key: row.Key, Attempt: row.Attempts + 1, PublishedAt: row.PublishedAt,
	}}
	d.Metadata, d.Optional = store.DecodeMetadata(row.Metadata)
	if s.Raw {
		return d, nil
	}
	err := d.Decode()
	return d, err
}

// A deliveryContext tells a handler what it is handling.
type deliveryContext struct {
	context.Context
	deliveries []Delivery
	batch      bool
}

type deliveryKey struct{}

func (c *deliveryContext) Value(key any) any {
	if key == (deliveryKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// WithDeliveries returns a handler's context.
func WithDeliveries(ctx context.Context, deliveries []Delivery, batch bool) context.Context {
	return &deliveryContext{ctx, deliveries, batch}
}

// Deliveries returns what WithDeliveries was given, if anything.
func Deliveries(ctx context.Context) (deliveries []Delivery, batch bool) {
	if c, ok := ctx.Value(deliveryKey{}).(*deliveryContext); ok {
		return c.deliveries, c.batch
	}
	return nil, false
}
