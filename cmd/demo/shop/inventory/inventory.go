// Package inventory reserves stock for orders, takes it back if they are
// cancelled, and fills the shelves every morning.
package inventory

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/cmd/demo/shop/inventory/events"
	orders "github.com/modulith/modulith/cmd/demo/shop/orders/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// Product is something for sale.
type Product struct {
	SKU        string `bun:",pk"`
	PriceCents int64
	Available  int
	RestockTo  int // the level that each morning brings it up to
}

type reservation struct {
	OrderID  int64 `bun:",pk"`
	SKU      string
	Quantity int
}

// Service is the module's public face.
type Service struct {
	db     *bun.DB
	module *modules.Module
}

// New declares the module's events, and registers its schedule and listeners.
func New(db *bun.DB, m *modules.Module) *Service {
	s := &Service{db: db, module: m}
	m.Declare(
		modules.Event[events.StockReserved]("StockReserved"),
		modules.Event[events.OutOfStock]("OutOfStock"),
		modules.Event[events.RestockDue]("RestockDue"),
	)
	m.Schedule(modules.Cron("morning", "0 6 * * *", func(at time.Time) events.RestockDue {
		return events.RestockDue{At: at}
	}, modules.CatchUp(1))) // after days of downtime, one restock is enough
	m.Listen(
		listener.OnTx("reserve", s.reserve),
		listener.OnTx("release", release),
		listener.OnTx("restock", restock),
	)
	return s
}

// Add puts a new product on sale.
func (s *Service) Add(ctx context.Context, product Product) error {
	_, err := s.db.NewInsert().Model(&product).Exec(ctx)
	return err
}

// Get returns a product.
func (s *Service) Get(ctx context.Context, sku string) (Product, error) {
	product := Product{SKU: sku}
	err := s.db.NewSelect().Model(&product).WherePK().Scan(ctx)
	return product, err
}

func (s *Service) reserve(ctx context.Context, tx bun.IDB, e orders.OrderPlaced) error {
	product := Product{SKU: e.SKU}
	err := tx.NewUpdate().Model(&product).Set("available = available - ?", e.Quantity).
		WherePK().Where("available >= ?", e.Quantity).Returning("*").Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		// An answer of the business is an event. An error would only be retried.
		return s.module.Publish(ctx, tx, events.OutOfStock{OrderID: e.OrderID})
	}
	if err != nil {
		return err
	}
	held := reservation{OrderID: e.OrderID, SKU: e.SKU, Quantity: e.Quantity}
	if _, err := tx.NewInsert().Model(&held).Exec(ctx); err != nil {
		return err
	}
	amount := product.PriceCents * int64(e.Quantity)
	return s.module.Publish(ctx, tx, events.StockReserved{OrderID: e.OrderID, SKU: e.SKU, AmountCents: amount})
}

// release is the compensation for reserve.
func release(ctx context.Context, tx bun.IDB, e orders.OrderCancelled) error {
	held := reservation{OrderID: e.OrderID}
	err := tx.NewDelete().Model(&held).WherePK().Returning("*").Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		return nil // it was out of stock
	}
	if err != nil {
		return err
	}
	_, err = tx.NewUpdate().Model(&Product{SKU: held.SKU}).Set("available = available + ?", held.Quantity).WherePK().Exec(ctx)
	return err
}

func restock(ctx context.Context, tx bun.IDB, _ events.RestockDue) error {
	_, err := tx.NewUpdate().Model((*Product)(nil)).Set("available = restock_to").Where("available < restock_to").Exec(ctx)
	return err
}
