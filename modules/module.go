package modules

import (
	"context"
	"fmt"
	"strings"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// Module is one module of an application. Get it from the bus's Module method.
// It is safe for concurrent use.
type Module wiring.Sealed[wiring.Module]

// Name returns the module's name, which begins the names of its events and listeners.
func (m *Module) Name() string { return wiring.Open(*m).Name }

// Declare adds event types to the module. Mistakes in them fail the bus's
// Start. It panics if the bus has started.
func (m *Module) Declare(events ...Declaration) {
	for _, event := range events {
		wiring.Open(*m).Declare(catalog.Declaration(event))
	}
}

// Listen adds listeners to the module. Once a bus has started with a listener,
// every process records events for it, until it is retired. Mistakes fail the
// bus's Start. It panics if the bus has started.
func (m *Module) Listen(listeners ...listener.Listener) {
	for _, l := range listeners {
		wiring.Open(*m).Listen(wiring.Open(l))
	}
}

// Publish records events in the transaction db, with one statement and one row
// for each subscribed listener. Each event is a declared type or a pointer to
// one, and is encoded before Publish returns.
//
// db must be a [bun.Tx] of the bus's database. Publish works from the bus's
// Start on, also after its Stop. If it returns an error, roll back.
func (m *Module) Publish(ctx context.Context, db bun.IDB, events ...any) error {
	return published(wiring.Open(*m).Publish(ctx, db, "", events))
}

// PublishTo is like [Module.Publish], but only the listener with this id, such
// as "search.index", gets the events. Use it to feed a new projection from
// the application's own tables.
func (m *Module) PublishTo(ctx context.Context, db bun.IDB, listenerID string, events ...any) error {
	if listenerID = strings.TrimSpace(listenerID); listenerID == "" {
		return published(fmt.Errorf("%w: its id is empty", ErrNotSubscribed))
	}
	return published(wiring.Open(*m).Publish(ctx, db, listenerID, events))
}

func published(err error) error {
	if err != nil {
		return fmt.Errorf("modulith: publish: %w", err)
	}
	return nil
}
