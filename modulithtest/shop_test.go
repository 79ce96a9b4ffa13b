package modulithtest_test

import (
	"context"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// OrderPlaced belongs to a module that these tests leave out.
type OrderPlaced struct {
	OrderID int64 `event:"key"`
}

type InvoiceIssued struct {
	_       struct{} `externalize:"invoices"`
	OrderID int64    `json:"orderId" event:"key"`
}

type PaymentOverdue struct {
	OrderID  int64 `event:"key"`
	Reminder int
}

const fortnight = 14 * 24 * time.Hour

type Billing struct{ module *modules.Module }

// NewBilling issues an invoice for each order, and then a reminder each fortnight, three times.
func NewBilling(_ *bun.DB, m *modules.Module) *Billing {
	b := &Billing{m}
	m.Declare(modules.Event[InvoiceIssued]("InvoiceIssued"), modules.Event[PaymentOverdue]("PaymentOverdue"))
	m.Listen(listener.OnTx("issue", b.issue), listener.OnTx("remind", b.remind))
	return b
}

func (b *Billing) issue(ctx context.Context, tx bun.IDB, e OrderPlaced) error {
	if err := b.module.Publish(ctx, tx, InvoiceIssued{OrderID: e.OrderID}); err != nil {
		return err
	}
	return b.remind(ctx, tx, PaymentOverdue{OrderID: e.OrderID})
}

func (b *Billing) remind(ctx context.Context, tx bun.IDB, e PaymentOverdue) (err error) {
	if e.Reminder++; e.Reminder <= 3 {
		_, err = b.module.PublishAfter(ctx, tx, fortnight, e)
	}
	return err
}
