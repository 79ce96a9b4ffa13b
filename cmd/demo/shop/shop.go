// Package shop is a small modular monolith, and a model to copy.
//
// Each subfolder is a module. Modules never call each other: they import only
// each other's events packages, and an order moves through them as a saga.
//
//	orders     OrderPlaced
//	inventory  StockReserved, or OutOfStock and the order is cancelled
//	billing    InvoiceIssued, then PaymentReceived or, at the deadline, PaymentOverdue
//	orders     OrderPaid, or OrderCancelled and inventory takes the stock back
//	shipping   ParcelSent
//	orders     OrderShipped
//
// Module audit copies invoices to a journal, and module mail keeps the customer informed.
package shop

import (
	"context"
	_ "embed"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/cmd/demo/shop/audit"
	"github.com/modulith/modulith/cmd/demo/shop/billing"
	"github.com/modulith/modulith/cmd/demo/shop/inventory"
	"github.com/modulith/modulith/cmd/demo/shop/mail"
	"github.com/modulith/modulith/cmd/demo/shop/orders"
	"github.com/modulith/modulith/cmd/demo/shop/shipping"
)

// Config is the shop's terms, and the outside services that it calls.
type Config struct {
	PayWithin time.Duration // how long stock stays reserved for an unpaid order
	Journal   audit.Journal
	Carrier   shipping.Carrier
	Mailer    mail.Sender
}

// Shop holds the modules that take requests. The others only listen.
type Shop struct {
	Orders    *orders.Service
	Inventory *inventory.Service
	Billing   *billing.Service
}

// New wires every module to a bus that has not started. It uses neither db nor
// config yet, so a tool that only reads the wiring may pass nil and a zero Config.
func New(db *bun.DB, bus *modulith.Bus, config Config) *Shop {
	audit.Register(bus.Module("audit"), config.Journal)
	mail.Register(bus.Module("mail"), config.Mailer)
	shipping.Register(db, bus.Module("shipping"), config.Carrier)
	return &Shop{
		Orders:    orders.New(db, bus.Module("orders")),
		Inventory: inventory.New(db, bus.Module("inventory")),
		Billing:   billing.New(db, bus.Module("billing"), config.PayWithin),
	}
}

//go:embed schema.sql
var schema string

// CreateTables creates the shop's own tables in an empty schema. The bus creates its own when it starts.
func CreateTables(ctx context.Context, db bun.IDB) error {
	_, err := db.ExecContext(ctx, schema)
	return err
}
