package wiring

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/store"
)

// The errors of publishing. Package modules explains them.
var (
	ErrNotStarted      = errors.New("the bus is not started")
	ErrNoTransaction   = errors.New("not a transaction")
	ErrTransactionDone = errors.New("the transaction has ended")
	ErrWrongDatabase   = errors.New("the transaction is on another database")
	ErrTooLarge        = errors.New("too large")
	ErrNotSubscribed   = errors.New("the listener is not subscribed")
)

const (
	maxMetadata = 64 << 10
	// MaxCall bounds the bytes of one statement. In hex, it is still below PostgreSQL's gigabyte.
	MaxCall = 256 << 20
	// entryOverhead is what an entry takes besides its texts.
	entryOverhead = 100
)

// Publishing is one call's events on their way to the table.
type Publishing struct {
	app      *App
	plan     *Plan
	tx       bun.Tx
	metadata propagation.MapCarrier
	stored   string // the metadata, encoded
	size     int
	entries  []store.Entry
	inline   map[*subscriber][]Delivery

	// Only, if it is not 0, is the one listener that gets the events.
	Only int
	// DefaultKey is the key of events that have none.
	DefaultKey string
	delayed    bool
}

// Publish records events in the caller's transaction: for the named listener, or for every subscriber.
func (a *App) Publish(ctx context.Context, db bun.IDB, listener string, events []any) error {
	return a.observe(ctx, events, func(ctx context.Context) error { return a.publish(ctx, db, listener, events) })
}

func (a *App) publish(ctx context.Context, db bun.IDB, listener string, events []any) error {
	p, err := a.Begin(ctx, db)
	if err != nil {
		return err
	}
	p.entries = make([]store.Entry, 0, len(events))
	checked := map[*catalog.Event]bool{}
	for _, value := range events {
		event, err := p.plan.Catalog.Of(value)
		if err != nil {
			return err
		}
		if listener != "" && !checked[event] {
			if err := p.address(ctx, listener, event); err != nil {
				return err
			}
			checked[event] = true
		}
		if err := p.Add(uuid.Must(uuid.NewV7()), event, value); err != nil {
			return err
		}
	}
	return p.Record(ctx)
}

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
	p.delayed = true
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

// Begin checks the transaction, and takes the metadata from ctx.
func (a *App) Begin(ctx context.Context, db bun.IDB) (*Publishing, error) {
	if a == nil {
		return nil, fmt.Errorf("%w: this Module is a zero value; get one from Bus.Module", ErrNotStarted)
	}
	p := &Publishing{app: a, plan: a.plan.Load(), metadata: propagation.MapCarrier{}}
	if p.plan == nil {
		return nil, fmt.Errorf("%w; call Start before publishing", ErrNotStarted)
	}
	switch db := db.(type) {
	case bun.Tx:
		p.tx = db
	case *bun.Tx:
		if db != nil {
			p.tx = *db
		}
	default:
		return nil, fmt.Errorf("%w: got %T; pass the bun.Tx from RunInTx or BeginTx", ErrNoTransaction, db)
	}
	if p.tx.Tx == nil || p.tx.NewRaw("").DB() == nil {
		return nil, fmt.Errorf("%w: got a zero bun.Tx; pass the one from RunInTx or BeginTx", ErrNoTransaction)
	} else if p.tx.NewRaw("").DB().DB != a.Store.DB.DB {
		return nil, fmt.Errorf("%w; begin it on the *bun.DB that modulith.New was given", ErrWrongDatabase)
	}
	a.Propagator.Inject(ctx, p.metadata)
	delete(p.metadata, store.OptionalFields)
	if p.stored = store.EncodeMetadata(p.metadata); len(p.stored) > maxMetadata {
		return nil, fmt.Errorf("%w: the propagator's metadata takes %d bytes, and the limit is %d", ErrTooLarge, len(p.stored), maxMetadata)
	}
	return p, nil
}

// address sends the call's events to one listener, which must be subscribed to event.
func (p *Publishing) address(ctx context.Context, listener string, event *catalog.Event) (err error) {
	if p.Only, err = p.app.Store.Subscriber(ctx, p.tx.Tx, store.CleanText(listener), event.Name); err == nil && p.Only == 0 {
		return fmt.Errorf("%w: %q does not listen to %s; give the id of a listener that does, as \"module.name\"", ErrNotSubscribed, listener, event.Name)
	}
	return explain(err)
}

// Add encodes an event.
func (p *Publishing) Add(id uuid.UUID, event *catalog.Event, value any) error {
	pointer := event.Pointer(value)
	key, payload, err := event.Encode(pointer)
	if err != nil {
		return err
	} else if len(payload) > p.app.MaxPayload {
		return fmt.Errorf("%w: event %s takes %d bytes, and Config.MaxPayload is %d; store the bulk elsewhere, or raise the limit",
			ErrTooLarge, event.Name, len(payload), p.app.MaxPayload)
	}
	entry := store.Entry{
		EventID: id, Event: event.Name, Version: event.Version, Key: cmp.Or(key, p.DefaultKey), Payload: payload,
		Metadata: store.WithOptionalFields(p.stored, event.Optional), Only: p.Only,
	}
	for _, s := range p.plan.atPublish[event] {
		if p.Only != 0 && p.Only != s.id {
			continue
		}
		own := entry
		own.Only, own.Skip = s.id, nil
		switch wanted, rekeyed := s.consider(event, pointer, &own.Key); {
		case !wanted:
		case s.Inline && !p.delayed:
			p.addInline(s, event, pointer, entry)
		case rekeyed:
			p.append(own)
		default:
			continue
		}
		entry.Skip = append(entry.Skip, s.id)
	}
	if p.append(entry); p.size > MaxCall {
		return fmt.Errorf("%w: the events of one call take more than %d bytes; publish them in several calls", ErrTooLarge, MaxCall)
	}
	return nil
}

func (p *Publishing) append(entry store.Entry) {
	p.entries = append(p.entries, entry)
	p.size += entryOverhead + len(entry.Event) + len(entry.Key) + len(entry.Payload) + len(entry.Metadata)
}

func (p *Publishing) addInline(s *subscriber, event *catalog.Event, pointer any, entry store.Entry) {
	if p.inline == nil {
		p.inline = map[*subscriber][]Delivery{}
	}
	p.inline[s] = append(p.inline[s], Delivery{
		Info:  Info{EventID: entry.EventID, Event: event.Name, Version: event.Version, Key: entry.Key, Attempt: 1, PublishedAt: time.Now(), Metadata: p.metadata},
		Type:  event,
		Value: pointer, Payload: entry.Payload,
	})
}

// consider runs the listener's own code at publish. If that panics or gives an unusable key, the
// row is written as it is: the fault shows at delivery, and doesn't fail the publisher.
func (s *subscriber) consider(event *catalog.Event, pointer any, key *string) (wanted, rekeyed bool) {
	defer func() {
		if recover() != nil {
			wanted, rekeyed = true, false
		}
	}()
	if wanted = s.wants(event, pointer); wanted && s.Key != nil {
		if own, replaced := s.Key(event, pointer); replaced && own != *key && len(own) <= catalog.MaxKey {
			*key, rekeyed = own, true
		}
	}
	return wanted, rekeyed
}

// Record writes the rows, and has their listeners woken when the transaction ends.
func (p *Publishing) Record(ctx context.Context) error {
	if len(p.entries) == 0 {
		return nil
	}
	for s, deliveries := range p.inline {
		if err := s.Handle(ctx, p.tx, deliveries); err != nil {
			return explain(err)
		}
	}
	receipts, err := p.app.Store.Record(ctx, p.tx.Tx, p.entries)
	if d := p.app.Dispatcher(); d != nil {
		d.Watch(receipts)
	}
	return explain(err)
}

func explain(err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		return fmt.Errorf("%w; publish before the commit or rollback: %w", ErrTransactionDone, err)
	} else if err != nil {
		return fmt.Errorf("recording events: %w", err)
	}
	return nil
}
