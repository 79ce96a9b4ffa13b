package externalize_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/modules"
)

type InvoiceIssued struct {
	_           struct{} `externalize:"invoices"`
	InvoiceID   int64    `json:"invoiceId" event:"key"`
	Customer    string   `json:"customer"`
	AmountCents int64    `json:"amountCents"`
}

func ExampleTo() {
	ctx := context.Background()
	server := must(broker.Start(ctx, broker.Options{Private: true}))
	defer func() { check(server.Stop()) }()
	check(server.CreateTopic(ctx, "invoices", 3))

	stop := issue(InvoiceIssued{InvoiceID: 1, Customer: "acme", AmountCents: 4500}, modulith.Config{
		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: server.Brokers})),
	})
	defer stop()

	record := must(server.Read(ctx, "invoices", 1))[0]
	fmt.Printf("%s key=%s value=%s\n", record.Headers[externalize.HeaderEvent], record.Key, record.Value)
	// Output: billing.InvoiceIssued key=1 value={"invoiceId":1,"customer":"acme","amountCents":4500}
}

// Any Watermill publisher works. This one keeps its messages in memory.
func ExampleRoute() {
	publisher := gochannel.NewGoChannel(gochannel.Config{}, nil)
	messages := must(publisher.Subscribe(context.Background(), "large-sales"))

	type Sale struct {
		Cents int64 `json:"cents"`
	}
	largeSales := externalize.Route[InvoiceIssued]{
		Topic: "large-sales",
		When:  func(e InvoiceIssued) bool { return e.AmountCents >= 100_000 },
		Map:   func(e InvoiceIssued) any { return Sale{Cents: e.AmountCents} },
		Key:   func(e InvoiceIssued) string { return e.Customer },
	}
	stop := issue(InvoiceIssued{InvoiceID: 2, Customer: "acme", AmountCents: 250_000}, modulith.Config{
		Externalize: externalize.To(publisher, largeSales),
	})
	defer stop()

	msg := <-messages
	msg.Ack()
	fmt.Printf("key=%s value=%s\n", msg.Metadata.Get(externalize.MetadataKey), msg.Payload)
	// Output: key=acme value={"cents":250000}
}

// issue starts a bus on a throwaway schema, and commits one event.
func issue(event InvoiceIssued, config modulith.Config) (stop func()) {
	ctx, server := context.Background(), must(pgtest.Shared())
	db := server.Open(postgres.Pgx)
	config.Schema = server.Schema()
	bus := modulith.New(db, config)
	billing := bus.Module("billing")
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))
	check(bus.Start(ctx))
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return billing.Publish(ctx, tx, event) }))
	return func() {
		check(bus.Stop(ctx))
		check(db.Close())
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
