package modulithtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/wiring"
)

type handler = func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) error

// intercept wraps the handler of a module's listener.
func (a *App) intercept(l *wiring.Listener) {
	if a.twice {
		l.Handle = twice(l.Handle)
	}
	l.Handle = parkWhenUnavailable(l.Handle)
}

var errRehearsed = errors.New("rolled back on purpose")

func twice(handle handler) handler {
	return func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) (err error) {
		if db == nil {
			err = handle(ctx, nil, deliveries)
		} else {
			err = db.RunInTx(ctx, nil, func(ctx context.Context, savepoint bun.Tx) error {
				if err := handle(ctx, savepoint, deliveries); err != nil {
					return err
				}
				return errRehearsed
			})
		}
		if err != nil && !errors.Is(err, errRehearsed) {
			return err
		}
		for i := range deliveries { // the first run may have changed its events
			deliveries[i].Value = nil
			if err := deliveries[i].Decode(); err != nil {
				return err
			}
		}
		if err := handle(ctx, db, deliveries); err != nil {
			return fmt.Errorf("on the repeated delivery: %w", err)
		}
		return nil
	}
}

// parkWhenUnavailable sets a publication aside, uncharged, until the kit probes it. The
// dispatcher's own probes go by the real clock, and so would never let the bus come to rest.
func parkWhenUnavailable(handle handler) handler {
	return func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) error {
		err := handle(ctx, db, deliveries)
		_, permanent := errors.AsType[*dispatch.PermanentError](err)
		if _, unavailable := errors.AsType[*dispatch.UnavailableError](err); unavailable && !permanent {
			return &dispatch.UnknownError{Err: errors.New(err.Error())}
		}
		return err
	}
}
