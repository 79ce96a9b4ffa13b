package document_test

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

type OrderPlaced struct {
	OrderID int64 `json:"orderId" event:"key"`
	Email   string
}

type InvoiceIssued struct {
	_           struct{} `externalize:"invoices"`
	InvoiceID   int64    `json:"invoiceId" event:"key"`
	AmountCents int64    `json:"amountCents" jsonschema_description:"Including tax."`
}

type DayEnded struct{ At time.Time }

// PublicOrder is an order without its customer.
type PublicOrder struct {
	ID int64 `json:"id"`
}

var routes = []externalize.AnyRoute{externalize.Route[OrderPlaced]{
	Topic:   "shop.orders",
	When:    func(e OrderPlaced) bool { return e.OrderID > 0 },
	Map:     func(e OrderPlaced) any { return PublicOrder{e.OrderID} },
	Headers: func(OrderPlaced) map[string]string { return map[string]string{"event-name": "Order", "region": "eu"} },
}}

func steps(bus *modulith.Bus) []func() {
	return []func(){
		func() {
			bus.Module("orders").Declare(modules.Event[OrderPlaced]("OrderPlaced", modules.Formerly("Placed")))
		},
		func() { bus.Module("billing").Declare(modules.Event[InvoiceIssued]("InvoiceIssued")) },
		func() { bus.Module("billing").Declare(modules.Event[DayEnded]("DayEnded")) },
		func() {
			bus.Module("billing").Schedule(modules.Cron("close-day", "0 0 * * *", func(at time.Time) DayEnded { return DayEnded{at} }, modules.Zone("Europe/Berlin")))
		},
		func() {
			bus.Module("billing").Listen(listener.OnTx("issue", func(context.Context, bun.IDB, OrderPlaced) error { return nil }))
		},
		func() {
			bus.Module("audit").Listen(listener.OnBatch("record_all", func(context.Context, bun.IDB, []any) error { return nil }, listener.Unordered()))
		},
	}
}

func newBus(db *bun.DB, routes ...externalize.AnyRoute) *modulith.Bus {
	return modulith.New(db, modulith.Config{Externalize: externalize.To(gochannel.NewGoChannel(gochannel.Config{}, nil), routes...)})
}

func wire(db *bun.DB) *modulith.Bus {
	bus := newBus(db, routes...)
	for _, step := range steps(bus) {
		step()
	}
	return bus
}
