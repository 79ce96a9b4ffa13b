package wiring

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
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

	errBeforeStart = fmt.Errorf("%w; call Start before publishing", ErrNotStarted)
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

	only     int  // if it is not 0, the one listener that gets the events
	rowsOnly bool // inline listeners get rows like the others

	// DefaultKey is the key of events that have none.
	DefaultKey string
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

// Begin checks the transaction, and takes the metadata from ctx.
func (a *App) Begin(ctx context.Context, db bun.IDB) (p *Publishing, err error) {
	if a == nil {
		return nil, fmt.Errorf("%w: this Module is a zero value; get one from Bus.Module", ErrNotStarted)
	}
	p = &Publishing{app: a, plan: a.plan.Load()}
	if p.plan == nil {
		return nil, errBeforeStart
	}
	if p.tx, err = a.Transaction(db); err != nil {
		return nil, err
	}
	p.metadata, p.stored, err = a.metadata(ctx)
	return p, err
}

// Transaction returns db as a transaction on the app's database, or says why it is none.
func (a *App) Transaction(db bun.IDB) (tx bun.Tx, err error) {
	switch db := db.(type) {
	case bun.Tx:
		tx = db
	case *bun.Tx:
		if db != nil {
			tx = *db
		}
	default:
		return tx, fmt.Errorf("%w: got %T; pass the bun.Tx from RunInTx or BeginTx", ErrNoTransaction, db)
	}
	if tx.Tx == nil || tx.NewRaw("").DB() == nil {
		return tx, fmt.Errorf("%w: got a zero bun.Tx; pass the one from RunInTx or BeginTx", ErrNoTransaction)
	} else if tx.NewRaw("").DB().DB != a.Store.DB.DB {
		return tx, fmt.Errorf("%w; begin it on the *bun.DB that modulith.New was given", ErrWrongDatabase)
	}
	return tx, nil
}

// metadata returns what the propagator takes from ctx, and its stored form.
func (a *App) metadata(ctx context.Context) (propagation.MapCarrier, string, error) {
	metadata := propagation.MapCarrier{}
	a.Propagator.Inject(ctx, metadata)
	delete(metadata, store.OptionalFields)
	delete(metadata, store.Origin)
	stored := store.EncodeMetadata(metadata)
	if len(stored) > maxMetadata {
		return nil, "", fmt.Errorf("%w: the propagator's metadata takes %d bytes, and the limit is %d", ErrTooLarge, len(stored), maxMetadata)
	}
	return metadata, stored, nil
}

// address sends the call's events to one listener, which must be subscribed to event.
func (p *Publishing) address(ctx context.Context, listener string, event *catalog.Event) (err error) {
	if p.only, err = p.app.Store.Subscriber(ctx, p.tx.Tx, store.CleanText(listener), event.Name); err == nil && p.only == 0 {
		return fmt.Errorf("%w: %q does not listen to %s; give the id of a listener that does, as \"module.name\"", ErrNotSubscribed, listener, event.Name)
	}
	return explain(err)
}

// Add adds an event to the call.
func (p *Publishing) Add(id uuid.UUID, event *catalog.Event, value any) error {
	if err := p.plan.refused[event]; err != nil {
		return err
	}
	pointer := event.Pointer(value)
	entry, err := p.app.encode(id, event, pointer, p.stored)
	if err != nil {
		return err
	}
	entry.Key, entry.Only = cmp.Or(entry.Key, p.DefaultKey), p.only
	if p.route(entry, event, pointer); p.size > MaxCall {
		return fmt.Errorf("%w: the events of one call take more than %d bytes; publish them in several calls", ErrTooLarge, MaxCall)
	}
	return nil
}

func (a *App) encode(id uuid.UUID, event *catalog.Event, pointer any, metadata string) (store.Entry, error) {
	key, payload, err := event.Encode(pointer)
	if err == nil && len(payload) > a.MaxPayload {
		err = fmt.Errorf("%w: event %s takes %d bytes, and Config.MaxPayload is %d; store the bulk elsewhere, or raise the limit",
			ErrTooLarge, event.Name, len(payload), a.MaxPayload)
	}
	return store.Entry{
		EventID: id, Event: event.Name, Version: event.Version, Key: key, Payload: payload,
		Metadata: store.WithOptionalFields(metadata, event.Optional),
	}, err
}

// route appends an entry, without the listeners that don't want it, take it inline, or order it by another key.
func (p *Publishing) route(entry store.Entry, event *catalog.Event, pointer any) {
	for _, s := range p.plan.atPublish[event] {
		if entry.Only != 0 && entry.Only != s.id || slices.Contains(entry.Skip, s.id) {
			continue
		}
		own := entry
		own.Only, own.Skip = s.id, nil
		switch wanted, rekeyed := s.consider(event, pointer, &own.Key); {
		case !wanted:
		case s.Inline && !p.rowsOnly:
			p.addInline(s, event, pointer, entry)
		case rekeyed:
			p.append(own)
		default:
			continue
		}
		entry.Skip = append(entry.Skip, s.id)
	}
	p.append(entry)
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

// Record runs the inline listeners, and writes the rows.
func (p *Publishing) Record(ctx context.Context) error {
	if len(p.entries) == 0 {
		return nil
	}
	for s, deliveries := range p.inline {
		if err := s.Handle(ctx, p.tx, deliveries); err != nil {
			return explain(err)
		}
	}
	return explain(p.app.Write(ctx, p.tx.Tx, p.entries))
}

// Write writes the rows of entries, and has their listeners woken when the transaction ends.
func (a *App) Write(ctx context.Context, tx store.Querier, entries []store.Entry) error {
	receipts, err := a.Store.Record(ctx, tx, entries)
	if d := a.Dispatcher(); d != nil {
		d.Watch(receipts)
	}
	return err
}

func explain(err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		return fmt.Errorf("%w; publish before the commit or rollback: %w", ErrTransactionDone, err)
	} else if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("recording events: no reply in time; split a large call, or raise the context's deadline or the driver's read timeout: %w", err)
	} else if err != nil {
		return fmt.Errorf("recording events: %w", err)
	}
	return nil
}
