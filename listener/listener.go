package listener

import (
	"context"
	"reflect"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// Listener is a named handler and its options. Pass it to a module's Listen.
// Its id is "module.name", and is stored with its publications.
type Listener wiring.Sealed[*wiring.Listener]

// On returns a listener that calls handle at least once for each event. E is
// a declared event type, a pointer to one, or an interface.
func On[E any](name string, handle func(ctx context.Context, event E) error, options ...Option) Listener {
	l := wiring.NewListener(name)
	l.Handle = func(ctx context.Context, _ bun.IDB, d []wiring.Delivery) error {
		return handle(ctx, catalog.As[E](d[0].Value))
	}
	return build[E](l, handle == nil, options)
}

// OnTx returns a listener that calls handle in a READ COMMITTED transaction.
// What it writes through tx, the events that it publishes there, and the
// completion commit together or not at all. The value of tx is a [bun.Tx].
func OnTx[E any](name string, handle func(ctx context.Context, tx bun.IDB, event E) error, options ...Option) Listener {
	l := wiring.NewListener(name)
	l.Transactional = true
	l.Handle = func(ctx context.Context, tx bun.IDB, d []wiring.Delivery) error {
		return handle(ctx, tx, catalog.As[E](d[0].Value))
	}
	return build[E](l, handle == nil, options)
}

// OnBatch is like [OnTx], for as many events as are waiting, up to
// [BatchSize]. It never waits for a batch to fill. The events of one key are
// in order. A batch that fails is split until the bad event stands alone.
//
// The context carries no publisher's metadata, as a batch has many
// publishers: see [Deliveries].
func OnBatch[E any](name string, handle func(ctx context.Context, tx bun.IDB, events []E) error, options ...Option) Listener {
	l := wiring.NewListener(name)
	l.Transactional, l.Batch = true, 500
	l.Handle = func(ctx context.Context, tx bun.IDB, d []wiring.Delivery) error {
		events := make([]E, len(d))
		for i := range d {
			events[i] = catalog.As[E](d[i].Value)
		}
		return handle(ctx, tx, events)
	}
	return build[E](l, handle == nil, options)
}

func build[E any](l *wiring.Listener, noHandler bool, options []Option) Listener {
	l.Type = reflect.TypeFor[E]()
	if noHandler {
		l.Problem("its handler is nil; pass a function")
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(l)
		}
	}
	return Listener(wiring.Seal(l))
}
