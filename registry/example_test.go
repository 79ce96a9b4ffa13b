package registry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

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

// A bad event holds its key. Discarding it lets the later ones through.
func Example() {
	ctx := context.Background()
	booked := make(chan int, 2)
	reg, stop := start(func(_ context.Context, p Payment) error {
		if p.Cents < 0 {
			return listener.Permanent(errors.New("negative amount"))
		}
		booked <- p.Cents
		return nil
	}, Payment{"acme", -1}, Payment{"acme", 100}, Payment{"acme", 200})
	defer stop()
	await(reg, registry.Filter{States: []registry.State{registry.Dead}}, 1)

	keys, _, err := reg.Blocked(ctx, registry.Filter{}, registry.Page{})
	check(err)
	head := keys[0].Head
	fmt.Printf("%s, key %s: %s; %d waiting\n", head.Listener, head.Key, head.LastError, keys[0].Waiting)

	_, err = reg.Discard(ctx, registry.Filter{IDs: []int64{head.ID}}, "entered by mistake")
	check(err)
	fmt.Println("booked", <-booked, "and", <-booked)
	// Output:
	// ledger.book, key acme: negative amount; 2 waiting
	// booked 100 and 200
}

func ExampleRegistry_Resubmit() {
	ctx := context.Background()
	reg, stop := start(func(ctx context.Context, _ Payment) error {
		if listener.Delivery(ctx).Attempt == 1 {
			return listener.Permanent(errors.New("no such account"))
		}
		return nil
	}, Payment{"acme", 100})
	defer stop()
	dead := registry.Filter{Listener: "ledger.book", States: []registry.State{registry.Dead}}
	await(reg, dead, 1)

	n, err := reg.Resubmit(ctx, dead)
	check(err)
	await(reg, registry.Filter{}, 0)
	fmt.Println(n, "resubmitted and completed")
	// Output: 1 resubmitted and completed
}

func ExampleRegistry_Erase() {
	ctx := context.Background()
	reg, stop := start(func(context.Context, Payment) error { return nil },
		Payment{"acme", 100}, Payment{"initech", 200}, Payment{"acme", 300})
	defer stop()

	erased, err := reg.Erase(ctx, registry.Subject{Field: "customer", Value: "acme"})
	check(err)
	fmt.Println(erased.Events, "events erased;", erased.Unsearched, "payloads were not JSON")
	// Output: 2 events erased; 0 payloads were not JSON
}

func ExampleParseFilter() {
	filter, err := registry.ParseFilter(registry.FilterText{States: []string{"Failed, Dead"}, OlderThan: "1d12h"})
	fmt.Println(filter.States, filter.OlderThan, err)

	_, err = registry.ParseFilter(registry.FilterText{OlderThan: "03/04/2026"})
	fmt.Println(err)
	// Output:
	// [failed dead] 36h0m0s <nil>
	// bad filter: date "03/04/2026" is ambiguous about the order of day, month and year; write it as YYYY-MM-DD
}

// start runs a bus with one listener on a throwaway schema, and commits payments.
func start(book func(context.Context, Payment) error, payments ...any) (reg *registry.Registry, stop func()) {
	ctx := context.Background()
	server, err := pgtest.Shared()
	check(err)
	db, schema := server.Open(postgres.Pgx), server.Schema()
	bus := modulith.New(db, modulith.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
	ledger := bus.Module("ledger")
	ledger.Declare(modules.Event[Payment]("Payment"))
	ledger.Listen(listener.On("book", book))
	check(bus.Start(ctx))
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return ledger.Publish(ctx, tx, payments...) }))
	return bus.Registry(), func() { check(errors.Join(bus.Stop(ctx), db.Close(), server.DropSchema(ctx, schema))) }
}

// await polls until a filter matches n incomplete publications.
func await(reg *registry.Registry, filter registry.Filter, n int) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for range time.Tick(10 * time.Millisecond) {
		count, err := reg.Count(ctx, filter)
		if check(err); count == n {
			return
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
