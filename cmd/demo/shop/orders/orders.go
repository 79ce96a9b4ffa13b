// Package orders takes orders, and decides what becomes of them.
package orders

import (
	"context"
	"fmt"

	"github.com/uptrace/bun"

	billing "github.com/modulith/modulith/cmd/demo/shop/billing/events"
	inventory "github.com/modulith/modulith/cmd/demo/shop/inventory/events"
	"github.com/modulith/modulith/cmd/demo/shop/orders/events"
	shipping "github.com/modulith/modulith/cmd/demo/shop/shipping/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// Status is how far an order has come.
type Status string

// An order is placed, and then either paid and shipped, or cancelled.
const (
	Placed    Status = "placed"
	Paid      Status = "paid"
	Shipped   Status = "shipped"
	Cancelled Status = "cancelled"
)

// Order is a customer's order for one product.
type Order struct {
	ID       int64 `bun:",pk,autoincrement"`
	Email    string
	SKU      string
	Quantity int
	Status   Status
}

// Service is the module's public face.
type Service struct {
	db     *bun.DB
	module *modules.Module
}

// New declares the module's events and registers its listeners.
func New(db *bun.DB, m *modules.Module) *Service {
	s := &Service{db: db, module: m}
	m.Declare(
		modules.Event[events.OrderPlaced]("OrderPlaced"),
		modules.Event[events.OrderPaid]("OrderPaid"),
		modules.Event[events.OrderShipped]("OrderShipped"),
		modules.Event[events.OrderCancelled]("OrderCancelled"),
	)
	m.Listen(
		listener.OnTx("reject", s.reject),
		listener.OnTx("expire", s.expire),
		listener.OnTx("confirm", s.confirm),
		listener.OnTx("close", s.close),
	)
	return s
}

// Place stores an order and returns its id. The rest happens after the commit.
func (s *Service) Place(ctx context.Context, email, sku string, quantity int) (int64, error) {
	order := Order{Email: email, SKU: sku, Quantity: quantity, Status: Placed}
	err := s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := tx.NewInsert().Model(&order).Exec(ctx); err != nil {
			return err
		}
		return s.module.Publish(ctx, tx, events.OrderPlaced{Order: order.summary()})
	})
	return order.ID, err
}

// Get returns an order.
func (s *Service) Get(ctx context.Context, id int64) (Order, error) {
	order := Order{ID: id}
	err := s.db.NewSelect().Model(&order).WherePK().Scan(ctx)
	return order, err
}

func (s *Service) reject(ctx context.Context, tx bun.IDB, e inventory.OutOfStock) error {
	return s.cancel(ctx, tx, e.OrderID, "out of stock")
}

func (s *Service) expire(ctx context.Context, tx bun.IDB, e billing.PaymentOverdue) error {
	return s.cancel(ctx, tx, e.OrderID, "not paid in time")
}

func (s *Service) cancel(ctx context.Context, tx bun.IDB, id int64, reason string) error {
	order, err := setStatus(ctx, tx, id, Cancelled)
	if err != nil {
		return err
	}
	return s.module.Publish(ctx, tx, events.OrderCancelled{Order: order.summary(), Reason: reason})
}

func (s *Service) confirm(ctx context.Context, tx bun.IDB, e billing.PaymentReceived) error {
	order, err := setStatus(ctx, tx, e.OrderID, Paid)
	if err != nil {
		return err
	}
	return s.module.Publish(ctx, tx, events.OrderPaid{Order: order.summary()})
}

func (s *Service) close(ctx context.Context, tx bun.IDB, e shipping.ParcelSent) error {
	order, err := setStatus(ctx, tx, e.OrderID, Shipped)
	if err != nil {
		return err
	}
	return s.module.Publish(ctx, tx, events.OrderShipped{Order: order.summary(), Tracking: e.Tracking})
}

// setStatus needs no guard against repeats: what an OnTx listener writes commits exactly once.
func setStatus(ctx context.Context, tx bun.IDB, id int64, status Status) (Order, error) {
	order := Order{ID: id, Status: status}
	if err := tx.NewUpdate().Model(&order).Column("status").WherePK().Returning("*").Scan(ctx); err != nil {
		return Order{}, fmt.Errorf("mark order %d as %s: %w", id, status, err)
	}
	return order, nil
}

func (o Order) summary() events.Order {
	return events.Order{OrderID: o.ID, Email: o.Email, SKU: o.SKU, Quantity: o.Quantity}
}
