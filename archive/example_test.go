package archive_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

type Payment struct {
	Customer string `json:"customer" event:"key"`
	Cents    int    `json:"cents"`
}

// A listener that a later release adds is fed the events that came before it.
func ExampleArchive_Replay() {
	ctx, server := context.Background(), must(pgtest.Shared())
	db, schema := server.Open(postgres.Pgx), server.Schema()
	defer func() { check(errors.Join(db.Close(), server.DropSchema(ctx, schema))) }()

	// release starts a bus with one listener, which passes on the amounts that it gets.
	release := func(name string) (*modulith.Bus, *modules.Module, <-chan int) {
		bus := modulith.New(db, modulith.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
		ledger, amounts := bus.Module("ledger"), make(chan int, 2)
		ledger.Declare(modules.Event[Payment]("Payment"))
		ledger.Listen(listener.On(name, func(_ context.Context, p Payment) error {
			amounts <- p.Cents
			return nil
		}))
		check(bus.Start(ctx))
		return bus, ledger, amounts
	}

	bus, ledger, booked := release("book")
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return ledger.Publish(ctx, tx, Payment{"acme", 100}, Payment{"acme", 200})
	}))
	fmt.Println("book got", <-booked, "and", <-booked)
	check(bus.Stop(ctx))

	bus, _, totalled := release("totals")
	n, err := bus.Archive().Replay(ctx, "ledger.totals", registry.Filter{Event: "ledger.Payment"})
	check(err)
	fmt.Println(n, "replayed; totals got", <-totalled, "and", <-totalled)
	check(bus.Stop(ctx))
	// Output:
	// book got 100 and 200
	// 2 replayed; totals got 100 and 200
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
