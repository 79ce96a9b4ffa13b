// Package shipping hands paid orders to a carrier.
package shipping

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	orders "github.com/modulith/modulith/cmd/demo/shop/orders/events"
	"github.com/modulith/modulith/cmd/demo/shop/shipping/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// Carrier is a parcel service.
type Carrier interface {
	// Book orders a pick-up. A repeat of an id books nothing, and returns the same tracking number.
	Book(ctx context.Context, id uuid.UUID, sku string, quantity int) (tracking string, err error)
}

type parcel struct {
	OrderID  int64 `bun:",pk"`
	Tracking string
}

type service struct {
	db      *bun.DB
	module  *modules.Module
	carrier Carrier
}

// Register declares the module's event and registers its listener.
func Register(db *bun.DB, m *modules.Module, carrier Carrier) {
	s := &service{db: db, module: m, carrier: carrier}
	m.Declare(modules.Event[events.ParcelSent]("ParcelSent"))
	m.Listen(listener.On("send", s.send, listener.Concurrency(4)))
}

// send is an On listener, so that no transaction stays open while the carrier
// answers. It may therefore run twice, and both of its halves allow for that.
func (s *service) send(ctx context.Context, e orders.OrderPaid) error {
	tracking, err := s.carrier.Book(ctx, listener.Delivery(ctx).EventID, e.SKU, e.Quantity)
	if err != nil {
		return fmt.Errorf("book a pick-up for order %d: %w", e.OrderID, err)
	}
	return s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		result, err := tx.NewInsert().Model(&parcel{OrderID: e.OrderID, Tracking: tracking}).On("CONFLICT DO NOTHING").Exec(ctx)
		if err != nil {
			return err
		}
		if inserted, err := result.RowsAffected(); err != nil || inserted == 0 {
			return err
		}
		return s.module.Publish(ctx, tx, events.ParcelSent{OrderID: e.OrderID, Tracking: tracking})
	})
}
