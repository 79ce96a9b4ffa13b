package main

import (
	"context"
	"errors"
	"time"

	"github.com/modulith/modulith/cmd/demo/shop/billing"
	"github.com/modulith/modulith/cmd/demo/shop/inventory"
	"github.com/modulith/modulith/cmd/demo/shop/orders"
)

// saga follows one order that is paid, and one that isn't.
func (s *stage) saga(ctx context.Context) error {
	const stock, paidFor, unpaidFor = 10, 2, 3
	if err := s.shop.Inventory.Add(ctx, inventory.Product{SKU: gadget, PriceCents: gadgetCents, Available: stock}); err != nil {
		return err
	}

	paid, err := s.shop.Orders.Place(ctx, "first@example.com", gadget, paidFor)
	if err != nil {
		return err
	}
	if err := await(ctx, func() error { return s.shop.Billing.Pay(ctx, paid) }); err != nil {
		return err
	}
	if err := s.awaitOrder(ctx, paid, orders.Shipped, stock-paidFor); err != nil {
		return err
	}
	s.good("Order %d takes %d of %d gadgets. It is paid, which cancels its deadline, and is shipped.", paid, paidFor, stock)

	hurried := s.pace
	hurried.payWithin = time.Second
	if err := s.openShop(ctx, hurried); err != nil {
		return err
	}
	s.say("The shop restarts, and now wants its money within %v.", hurried.payWithin)
	unpaid, err := s.shop.Orders.Place(ctx, "second@example.com", gadget, unpaidFor)
	if err != nil {
		return err
	}
	if err := s.awaitInvoice(ctx, unpaid); err != nil {
		return err
	}
	s.bad("Order %d reserves %d more, and is not paid.", unpaid, unpaidFor)
	if err := s.awaitOrder(ctx, unpaid, orders.Cancelled, stock-paidFor); err != nil {
		return err
	}
	if err := expect("a late payment is refused", errors.Is(s.shop.Billing.Pay(ctx, unpaid), billing.ErrNotOpen), true); err != nil {
		return err
	}
	s.good("Its deadline cancels it. The stock is back at %d, and a late payment is refused.", stock-paidFor)
	return nil
}

func (s *stage) awaitInvoice(ctx context.Context, orderID int64) error {
	return await(ctx, func() error {
		_, err := s.shop.Billing.InvoiceOf(ctx, orderID)
		return err
	})
}

func (s *stage) awaitOrder(ctx context.Context, id int64, status orders.Status, available int) error {
	return await(ctx, func() error {
		order, err := s.shop.Orders.Get(ctx, id)
		if err != nil {
			return err
		}
		product, err := s.shop.Inventory.Get(ctx, order.SKU)
		if err != nil {
			return err
		}
		return errors.Join(expect("the order", order.Status, status), expect("the stock", product.Available, available))
	})
}
