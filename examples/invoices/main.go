// Command invoices is the smallest whole application: one module issues an
// invoice, and another hears of it after the commit.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// InvoiceIssued is an event. Its key orders its deliveries.
type InvoiceIssued struct {
	InvoiceID int64 `json:"invoiceId" event:"key"`
}

func run(ctx context.Context, db *bun.DB) error {
	bus := modulith.New(db, modulith.Config{})
	billing := bus.Module("billing")
	billing.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))

	mailed := make(chan int64, 1)
	bus.Module("mail").Listen(listener.On("send", func(_ context.Context, e InvoiceIssued) error {
		mailed <- e.InvoiceID // runs after the commit, and again until it returns nil
		return nil
	}))
	if err := bus.Start(ctx); err != nil { // checks the wiring and creates the tables
		return err
	}
	err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		// Your own writes go here. They and the event commit together, or not at all.
		return billing.Publish(ctx, tx, InvoiceIssued{InvoiceID: 1})
	})
	if err == nil {
		fmt.Println("mailed invoice", <-mailed)
	}
	return errors.Join(err, bus.Stop(ctx))
}

func main() {
	pool, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	pool.SetMaxOpenConns(20)
	pool.SetMaxIdleConns(20) // with the default of 2, a busy pool reconnects all the time
	if err := run(context.Background(), bun.NewDB(pool, pgdialect.New())); err != nil {
		log.Fatal(err)
	}
}
