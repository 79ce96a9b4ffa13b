package inbox_test

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

//nolint:errcheck // Run logs its only error
func Example() {
	ctx, db, schema, bus, done := exampleBus()
	defer done()
	brokers, stop := brokerWith(withID(1, "k"), withID(1, "k"), withID(2, "k"))
	defer stop()
	shipped := make(chan int64, 2)
	ship := func(_ context.Context, _ bun.IDB, invoice Invoice) error {
		shipped <- invoice.ID
		return nil
	}

	m := bus.Module("shipping")
	m.Declare(modules.Event[Invoice]("Invoice"))
	m.Listen(listener.OnTx("ship", ship))

	invoices := inbox.New(m, "invoices", inbox.Event[Invoice]("billing.InvoiceIssued"))
	go invoices.Run(ctx, kafka.Subscriber(kafka.Config{Brokers: brokers}, "shipping"))

	check(bus.Start(ctx))
	fmt.Println("shipped", <-shipped, "and", <-shipped)
	rejected, err := inbox.NewRejected(db, schema).Count(ctx, inbox.Filter{})
	fmt.Println("rejected", rejected, err)
	// Output:
	// shipped 1 and 2
	// rejected 0 <nil>
}

func ExampleLedger() {
	ctx, db, _, bus, done := exampleBus()
	defer done()
	webhooks := inbox.NewLedger(bus.Module("billing"), "webhooks", 0)
	check(bus.Start(ctx))

	for _, id := range []string{"evt_1", "evt_1", "evt_2"} {
		err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			if isNew, err := webhooks.Claim(ctx, tx, id); !isNew {
				return err
			}
			fmt.Println("booking", id) // make the change in tx
			return nil
		})
		check(err)
	}
	// Output:
	// booking evt_1
	// booking evt_2
}

func ExampleRejected() {
	ctx, db, schema, bus, done := exampleBus()
	defer done()
	m := bus.Module("shipping")
	m.Declare(modules.Event[Invoice]("Invoice"))
	invoices := inbox.New(m, "invoices", inbox.Event[Invoice]())
	check(bus.Start(ctx))
	check(invoices.Handle(message.NewMessage("1", []byte("<invoice/>"))))

	rejected := inbox.NewRejected(db, schema)
	page, err := rejected.List(ctx, inbox.Filter{Consumer: "shipping.invoices"}, 0)
	check(err)
	fmt.Println(page[0].Reason)
	fmt.Println(rejected.Dismiss(ctx, inbox.Filter{IDs: []int64{page[0].ID}}))
	// Output:
	// payload can't be decoded: shipping.Invoice version 1: it is not valid JSON, at byte 1
	// 1 <nil>
}

func exampleBus() (ctx context.Context, db *bun.DB, schema string, bus *modulith.Bus, done func()) {
	server, err := pgtest.Shared()
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	db, schema = server.Open(postgres.Pgx), server.Schema()
	bus = modulith.New(db, modulith.Config{Schema: schema, Lease: pgtest.Lease, Logger: slog.New(slog.DiscardHandler)})
	return ctx, db, schema, bus, func() {
		cancel()
		check(bus.Stop(context.Background()))
		check(db.Close())
	}
}

func brokerWith(records ...*kgo.Record) (brokers []string, stop func()) {
	b, err := broker.Start(context.Background(), broker.Options{Private: true})
	check(err)
	check(b.CreateTopic(context.Background(), topic, 1))
	check(send(b, records))
	return b.Brokers, func() { check(b.Stop()) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
