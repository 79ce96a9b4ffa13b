package modulith_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type InvoiceIssued struct {
	InvoiceID   int64 `json:"invoiceId" event:"key"`
	AmountCents int64 `json:"amountCents"`
}

func ExampleBus() {
	ctx := context.Background()
	db, schema := database()
	bus := modulith.New(db, modulith.Config{Schema: schema})

	billing := bus.Module("billing")
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))
	bus.Module("mail").Listen(listener.On("send", func(_ context.Context, e InvoiceIssued) error {
		fmt.Println("mailing invoice", e.InvoiceID)
		return nil
	}))
	check(bus.Start(ctx))
	defer func() { check(bus.Stop(ctx)) }()

	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return billing.Publish(ctx, tx, InvoiceIssued{InvoiceID: 1, AmountCents: 4500})
	}))
	await(bus, 0, registry.Filter{})
	// Output: mailing invoice 1
}

// Transactional listeners write through the transaction that completes the publication.
func Example_exactlyOnce() {
	ctx := context.Background()
	db, schema := database()
	bus := modulith.New(db, modulith.Config{Schema: schema})
	billing, audit := bus.Module("billing"), bus.Module("audit")
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))
	table := bun.Ident(schema + ".audit_entry")

	record := func(ctx context.Context, tx bun.IDB, e InvoiceIssued) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO ? VALUES (?)", table, e.AmountCents)
		if listener.Delivery(ctx).Attempt == 1 {
			return errors.New("a hiccup") // the insert is rolled back, and tried again
		}
		return err
	}
	audit.Listen(listener.OnTx("record", record,
		listener.When(func(e InvoiceIssued) bool { return e.AmountCents > 0 }),
		listener.Retry(10*time.Millisecond, time.Second)))

	check(bus.Start(ctx))
	defer func() { check(bus.Stop(ctx)) }()
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.ExecContext(ctx, "CREATE TABLE ? (cents bigint)", table)
		return errors.Join(err, billing.Publish(ctx, tx, InvoiceIssued{1, 4500}, InvoiceIssued{2, 0}))
	}))
	await(bus, 0, registry.Filter{})

	var entries []int64
	check(db.NewRaw("SELECT cents FROM ?", table).Scan(ctx, &entries))
	fmt.Println(entries)
	// Output: [4500]
}

// A new build reads the rows that an old one left, under old names and in an old shape.
func Example_change() {
	ctx := context.Background()
	db, schema := database()
	type BillV1 struct {
		InvoiceID int64 `json:"invoiceId" event:"key"`
		Euros     int64 `json:"euros"`
	}
	old := modulith.New(db, modulith.Config{Schema: schema, PublishOnly: true})
	old.Module("billing").Declare(modules.Event[BillV1]("Bill"))
	old.Module("mail").Listen(listener.On("post", func(context.Context, BillV1) error { return nil }))
	check(old.Start(ctx))
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return old.Module("billing").Publish(ctx, tx, BillV1{InvoiceID: 1, Euros: 45})
	}))
	check(old.Stop(ctx))

	bus := modulith.New(db, modulith.Config{Schema: schema})
	billing, mail := bus.Module("billing"), bus.Module("mail")
	send := func(_ context.Context, e InvoiceIssued) error {
		fmt.Printf("%+v\n", e)
		return nil
	}
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued",
		modules.Formerly("Bill"),
		modules.Version(2),
		modules.Upcast(1, func(e BillV1) InvoiceIssued {
			return InvoiceIssued{InvoiceID: e.InvoiceID, AmountCents: e.Euros * 100}
		})))
	mail.Listen(listener.On("send", send, listener.Formerly("post")))
	check(bus.Start(ctx))
	defer func() { check(bus.Stop(ctx)) }()
	await(bus, 0, registry.Filter{})
	// Output: {InvoiceID:1 AmountCents:4500}
}

// A handler tells how its error should be treated.
func Example_errors() {
	ctx := context.Background()
	db, schema := database()
	bus := modulith.New(db, modulith.Config{Schema: schema})
	billing := bus.Module("billing")
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))
	errNoAddress, errRateLimit, errMailerDown := errors.New("no address"), errors.New("rate limit"), errors.New("mailer down")
	mail := func(InvoiceIssued) error { return errNoAddress }

	bus.Module("mail").Listen(listener.On("send", func(_ context.Context, e InvoiceIssued) error {
		switch err := mail(e); {
		case errors.Is(err, errNoAddress):
			return listener.Permanent(err)
		case errors.Is(err, errRateLimit):
			return listener.RetryAfter(err, time.Minute)
		case errors.Is(err, errMailerDown):
			return listener.Unavailable(err)
		default:
			return err
		}
	}))
	check(bus.Start(ctx))
	defer func() { check(bus.Stop(ctx)) }()
	check(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return billing.Publish(ctx, tx, InvoiceIssued{InvoiceID: 7})
	}))

	dead := registry.Filter{States: []registry.State{registry.Dead}}
	await(bus, 1, dead)
	rows, _, err := bus.Registry().List(ctx, dead, registry.Page{})
	check(err)
	fmt.Println(rows[0].Listener, rows[0].Key, rows[0].LastError)
	// Output: mail.send 7 no address
}

// database returns a pool and a throwaway schema.
func database() (*bun.DB, string) {
	server, err := pgtest.Shared()
	check(err)
	return server.Open(postgres.Pgx), server.Schema()
}

// await waits until so many incomplete publications match.
func await(bus *modulith.Bus, want int, filter registry.Filter) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for n := -1; n != want; time.Sleep(5 * time.Millisecond) {
		var err error
		n, err = bus.Registry().Count(ctx, filter)
		check(err)
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
