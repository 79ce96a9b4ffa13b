// Package mail tells customers how their orders are doing.
package mail

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	orders "github.com/modulith/modulith/cmd/demo/shop/orders/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// ErrNoMailbox is a Sender's error for an address that does not exist.
var ErrNoMailbox = errors.New("no such mailbox")

// Sender is a mail service.
type Sender interface {
	// Send sends a message, unless it has sent one with this id.
	Send(ctx context.Context, id uuid.UUID, to, subject string) error
}

// Register registers the module's listener. It is one listener for all of an
// order's events, so that "shipped" never overtakes "received".
func Register(m *modules.Module, sender Sender) {
	m.Listen(listener.On("notify", func(ctx context.Context, e orders.OrderEvent) error {
		err := sender.Send(ctx, listener.Delivery(ctx).EventID, e.About().Email, subject(e))
		if errors.Is(err, ErrNoMailbox) {
			return listener.Permanent(err) // this order's mail waits for a person; the order itself goes on
		}
		return err
	}))
}

func subject(e orders.OrderEvent) string {
	news := "has changed"
	switch e := e.(type) {
	case orders.OrderPlaced:
		news = "is received"
	case orders.OrderPaid:
		news = "is paid"
	case orders.OrderShipped:
		news = "is on its way as " + e.Tracking
	case orders.OrderCancelled:
		news = "is cancelled: " + e.Reason
	}
	return fmt.Sprintf("Order %d %s", e.About().OrderID, news)
}
