package shop_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/boundaries"
	"github.com/modulith/modulith/cmd/demo/outside"
	"github.com/modulith/modulith/cmd/demo/shop"
	"github.com/modulith/modulith/cmd/demo/shop/billing"
	billingevents "github.com/modulith/modulith/cmd/demo/shop/billing/events"
	"github.com/modulith/modulith/cmd/demo/shop/inventory"
	"github.com/modulith/modulith/cmd/demo/shop/mail"
	"github.com/modulith/modulith/cmd/demo/shop/orders"
	orderevents "github.com/modulith/modulith/cmd/demo/shop/orders/events"
	shippingevents "github.com/modulith/modulith/cmd/demo/shop/shipping/events"
	"github.com/modulith/modulith/modulithtest"
	"github.com/modulith/modulith/registry"
)

const (
	payWithin = 30 * time.Minute
	gadget    = "GADGET-7"
)

func TestTheModulesKeepToTheirBoundaries(t *testing.T) { boundaries.Verify(t, ".") }

func TestTheShopCanBeWiredWithoutADatabase(t *testing.T) {
	assert.NotPanics(t, func() { shop.New(nil, modulith.New(nil, modulith.Config{}), shop.Config{}) })
}

func TestAPaidOrderIsShippedOnceEvenIfEveryEventComesTwice(t *testing.T) {
	s := open(t, modulithtest.Twice())

	id := s.place("ann@example.com", 2)
	require.NoError(t, s.Billing.Pay(t.Context(), id))
	s.Wait()

	assert.Equal(t, orders.Shipped, s.status(id))
	assert.Equal(t, 8, s.stock())
	assert.Equal(t, "PARCEL-0001", modulithtest.One[shippingevents.ParcelSent](s.App).Tracking)
	assert.Equal(t, []string{"2 x GADGET-7"}, s.carrier.Accepted())
	assert.Equal(t, []string{"invoice 1: GADGET-7, 9000 cents"}, s.journal.Accepted())
	assert.JSONEq(t, `{"invoiceId":1,"sku":"GADGET-7","amountCents":9000}`, string(s.Records("invoices")[0].Value))
	assert.Equal(t, []string{
		"ann@example.com: Order 1 is received",
		"ann@example.com: Order 1 is paid",
		"ann@example.com: Order 1 is on its way as PARCEL-0001",
	}, s.mailer.Accepted())
}

func TestAPaymentAtTheLastMomentCancelsTheDeadline(t *testing.T) {
	s := open(t)
	id := s.place("ann@example.com", 2)

	s.Advance(payWithin - time.Second)
	require.NoError(t, s.Billing.Pay(t.Context(), id))
	s.Advance(payWithin)

	assert.Empty(t, modulithtest.Published[billingevents.PaymentOverdue](s.App))
	assert.Equal(t, orders.Shipped, s.status(id))
	assert.Equal(t, billing.Paid, s.invoice(id).Status)
}

func TestAnUnpaidOrderIsUndoneAtItsDeadline(t *testing.T) {
	s := open(t)
	id := s.place("ann@example.com", 3)
	require.Equal(t, 7, s.stock())

	s.Advance(payWithin)

	assert.Equal(t, "not paid in time", modulithtest.One[orderevents.OrderCancelled](s.App).Reason)
	assert.Equal(t, orders.Cancelled, s.status(id))
	assert.Equal(t, billing.Void, s.invoice(id).Status)
	assert.Equal(t, 10, s.stock())
	assert.ErrorIs(t, s.Billing.Pay(t.Context(), id), billing.ErrNotOpen)
}

func TestAnOrderBeyondTheStockIsCancelledWithoutAnInvoice(t *testing.T) {
	s := open(t)

	id := s.place("ann@example.com", 11)

	assert.Equal(t, "out of stock", modulithtest.One[orderevents.OrderCancelled](s.App).Reason)
	assert.Equal(t, 10, s.stock())
	assert.Empty(t, s.Records("invoices"))
	assert.ErrorIs(t, s.Billing.Pay(t.Context(), id), billing.ErrNoInvoice)
}

func TestAnOrderCanBePaidOnlyOnce(t *testing.T) {
	s := open(t)
	id := s.place("ann@example.com", 1)

	require.NoError(t, s.Billing.Pay(t.Context(), id))

	assert.ErrorIs(t, s.Billing.Pay(t.Context(), id), billing.ErrNotOpen)
	assert.Len(t, modulithtest.Published[billingevents.PaymentReceived](s.App), 1)
}

func TestAnOrderWaitsOutTheCarriersOutage(t *testing.T) {
	s := open(t)
	id := s.place("ann@example.com", 1)
	s.carrier.Fail(func(string) error { return errors.New("closed for the night") })

	require.NoError(t, s.Billing.Pay(t.Context(), id))
	stuck := s.Stuck()
	require.Len(t, stuck, 1)
	assert.Equal(t, "shipping.send", stuck[0].Listener)
	assert.Equal(t, orders.Paid, s.status(id))

	s.carrier.Mend()
	s.Advance(3 * time.Minute)
	assert.Equal(t, orders.Shipped, s.status(id))
}

func TestABadAddressHoldsOnlyItsOwnOrdersMail(t *testing.T) {
	s := open(t)
	s.mailer.Fail(func(request string) error {
		if strings.HasPrefix(request, "typo@") {
			return mail.ErrNoMailbox
		}
		return nil
	})

	id := s.place("typo@example.com", 1)
	s.place("ann@example.com", 1)
	require.NoError(t, s.Billing.Pay(t.Context(), id))

	stuck := s.Stuck()
	require.Len(t, stuck, 3) // received, and behind it paid and shipped
	assert.Equal(t, registry.Dead, stuck[0].State)
	assert.Equal(t, orders.Shipped, s.status(id))
	assert.Equal(t, []string{"ann@example.com: Order 2 is received"}, s.mailer.Accepted())
}

func TestTheShelvesAreFilledAtSixInTheMorning(t *testing.T) {
	s := open(t)
	require.NoError(t, s.Billing.Pay(t.Context(), s.place("ann@example.com", 4)))

	s.Advance(18*time.Hour - time.Second)
	assert.Equal(t, 6, s.stock())

	s.Advance(time.Second)
	assert.Equal(t, 10, s.stock())
}

// testShop is the whole shop at noon, with 10 gadgets in stock.
type testShop struct {
	*modulithtest.App
	*shop.Shop
	t                        *testing.T
	journal, carrier, mailer outside.Service
}

func open(t *testing.T, options ...modulithtest.Option) *testShop {
	t.Parallel()
	s := &testShop{t: t}
	s.App = modulithtest.Start(t, func(db *bun.DB, bus *modulith.Bus) {
		require.NoError(t, shop.CreateTables(t.Context(), db))
		s.Shop = shop.New(db, bus, shop.Config{PayWithin: payWithin, Journal: &s.journal, Carrier: &s.carrier, Mailer: &s.mailer})
	}, append(options, modulithtest.At(time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)))...)
	require.NoError(t, s.Inventory.Add(t.Context(), inventory.Product{SKU: gadget, PriceCents: 4500, Available: 10, RestockTo: 10}))
	return s
}

// place orders gadgets, and lets the saga go as far as it can.
func (s *testShop) place(email string, quantity int) int64 {
	id, err := s.Orders.Place(s.t.Context(), email, gadget, quantity)
	require.NoError(s.t, err)
	s.WaitAllowingFailures()
	return id
}

func (s *testShop) status(id int64) orders.Status {
	order, err := s.Orders.Get(s.t.Context(), id)
	require.NoError(s.t, err)
	return order.Status
}

func (s *testShop) invoice(orderID int64) billing.Invoice {
	invoice, err := s.Billing.InvoiceOf(s.t.Context(), orderID)
	require.NoError(s.t, err)
	return invoice
}

func (s *testShop) stock() int {
	product, err := s.Inventory.Get(s.t.Context(), gadget)
	require.NoError(s.t, err)
	return product.Available
}
