package modulithtest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modulithtest"
)

func TestAnUnpaidInvoiceGetsAReminder(t *testing.T) {
	app, _ := modulithtest.Module(t, "billing", NewBilling)

	app.Publish(OrderPlaced{OrderID: 7})
	app.Wait()
	require.JSONEq(t, `{"orderId":7}`, string(app.Records("invoices")[0].Value))
	require.Empty(t, modulithtest.Published[PaymentOverdue](app))

	app.Advance(14 * 24 * time.Hour)
	require.Equal(t, PaymentOverdue{OrderID: 7, Reminder: 1}, modulithtest.One[PaymentOverdue](app))
}

func BenchmarkScenario(b *testing.B) {
	modulithtest.Module(b, "billing", NewBilling) // starts PostgreSQL
	for b.Loop() {
		failure := run(b, func(t testing.TB) {
			app, _ := modulithtest.Module(t, "billing", NewBilling)
			app.Publish(OrderPlaced{OrderID: 7})
			app.Wait()
			app.Advance(fortnight)
			modulithtest.One[PaymentOverdue](app)
		})
		require.Empty(b, failure)
	}
}

func ExampleDelivery() {
	handle := func(ctx context.Context, e OrderPlaced) error {
		fmt.Println("order", e.OrderID, "attempt", listener.Delivery(ctx).Attempt)
		return nil
	}

	ctx := modulithtest.Delivery(context.Background(), listener.Info{Attempt: 3})
	_ = handle(ctx, OrderPlaced{OrderID: 7})
	// Output: order 7 attempt 3
}
