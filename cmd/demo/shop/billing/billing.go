// Package billing issues invoices, and gives each order a deadline to be paid by.
package billing

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/cmd/demo/shop/billing/events"
	inventory "github.com/modulith/modulith/cmd/demo/shop/inventory/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// The reasons for which Pay refuses.
var (
	ErrNoInvoice = errors.New("the order has no invoice")
	ErrNotOpen   = errors.New("the invoice is overdue, or paid already")
)

// Status says whether an invoice is still to be paid.
type Status string

// An invoice is open until it is paid or its deadline makes it void.
const (
	Open Status = "open"
	Paid Status = "paid"
	Void Status = "void"
)

// Invoice is a demand for payment.
type Invoice struct {
	ID          int64 `bun:",pk"`
	OrderID     int64 `bun:",nullzero"` // zero for a sale over the counter
	SKU         string
	AmountCents int64
	Status      Status
	DeadlineID  uuid.UUID `bun:",nullzero"` // of the order's delayed PaymentOverdue
}

// Service is the module's public face.
type Service struct {
	db        *bun.DB
	module    *modules.Module
	payWithin time.Duration
}

// New declares the module's events and registers its listeners.
func New(db *bun.DB, m *modules.Module, payWithin time.Duration) *Service {
	s := &Service{db: db, module: m, payWithin: payWithin}
	m.Declare(
		modules.Event[events.InvoiceIssued]("InvoiceIssued"),
		modules.Event[events.PaymentReceived]("PaymentReceived"),
		modules.Event[events.PaymentOverdue]("PaymentOverdue"),
	)
	m.Listen(
		listener.OnTx("invoice", s.invoice),
		listener.OnTx("void", void),
	)
	return s
}

// Issue numbers, stores and announces an invoice in the caller's transaction.
// If that rolls back, nobody hears of it.
func (s *Service) Issue(ctx context.Context, tx bun.IDB, invoice *Invoice) error {
	invoice.Status = Open
	if err := tx.NewRaw("UPDATE invoice_counter SET last = last + 1 RETURNING last").Scan(ctx, &invoice.ID); err != nil {
		return err
	}
	if _, err := tx.NewInsert().Model(invoice).Exec(ctx); err != nil {
		return err
	}
	return s.module.Publish(ctx, tx, events.InvoiceIssued{InvoiceID: invoice.ID, SKU: invoice.SKU, AmountCents: invoice.AmountCents})
}

// Pay settles an order's invoice.
func (s *Service) Pay(ctx context.Context, orderID int64) error {
	return s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		invoice, err := find(ctx, tx, orderID)
		if err != nil {
			return err
		}
		// Cancel decides the race with the deadline: only one of them can win.
		inTime, err := s.module.Cancel(ctx, tx, invoice.DeadlineID)
		if err != nil {
			return err
		}
		if !inTime {
			return ErrNotOpen
		}
		if err := setStatus(ctx, tx, orderID, Paid); err != nil {
			return err
		}
		return s.module.Publish(ctx, tx, events.PaymentReceived{OrderID: orderID})
	})
}

// InvoiceOf returns an order's invoice, or ErrNoInvoice.
func (s *Service) InvoiceOf(ctx context.Context, orderID int64) (Invoice, error) {
	return find(ctx, s.db, orderID)
}

// invoice bills an order. Its deadline is a row too, so it outlives a restart.
func (s *Service) invoice(ctx context.Context, tx bun.IDB, e inventory.StockReserved) error {
	deadline, err := s.module.PublishAfter(ctx, tx, s.payWithin, events.PaymentOverdue{OrderID: e.OrderID})
	if err != nil {
		return err
	}
	return s.Issue(ctx, tx, &Invoice{OrderID: e.OrderID, SKU: e.SKU, AmountCents: e.AmountCents, DeadlineID: deadline})
}

// void is the compensation for invoice.
func void(ctx context.Context, tx bun.IDB, e events.PaymentOverdue) error {
	return setStatus(ctx, tx, e.OrderID, Void)
}

func find(ctx context.Context, db bun.IDB, orderID int64) (Invoice, error) {
	var invoice Invoice
	err := db.NewSelect().Model(&invoice).Where("order_id = ?", orderID).Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		return Invoice{}, ErrNoInvoice
	}
	return invoice, err
}

func setStatus(ctx context.Context, tx bun.IDB, orderID int64, status Status) error {
	_, err := tx.NewUpdate().Model(&Invoice{Status: status}).Column("status").Where("order_id = ?", orderID).Exec(ctx)
	return err
}
