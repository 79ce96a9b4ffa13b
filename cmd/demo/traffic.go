package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/modulith/modulith/cmd/demo/shop/billing"
	"github.com/modulith/modulith/cmd/demo/shop/inventory"
	"github.com/modulith/modulith/cmd/demo/shop/mail"
)

const (
	orderEvery = 400 * time.Millisecond
	mistyped   = "@example.invalid"
)

// trade plays the customers until ctx ends.
func (s *stage) trade(ctx context.Context) error {
	products := []inventory.Product{
		{SKU: gadget, PriceCents: gadgetCents, Available: 1_000_000},
		{SKU: "WIDGET-3", PriceCents: 1200, Available: 1_000_000},
		{SKU: "SPROCKET-9", PriceCents: 350, Available: 1_000_000},
		{SKU: "GIZMO-1", PriceCents: 19900, Available: 60, RestockTo: 60}, // soon sold out
	}
	for _, product := range products {
		if err := s.shop.Inventory.Add(ctx, product); err != nil {
			return err
		}
	}

	var unpaid []int64
	for n := 1; ; n++ {
		// Three early customers mistype their address, and later ones seldom do.
		typo := n == 1 || n == 4 || n == 9 || n%1000 == 0
		email := fmt.Sprintf("customer%d@example.com", n)
		if typo {
			email = fmt.Sprint("customer", n, mistyped)
		}
		id, err := s.shop.Orders.Place(ctx, email, products[rand.N(len(products))].SKU, 1+rand.N(3))
		if err != nil {
			return err
		}
		if n%7 != 0 { // the others walk away
			unpaid = append(unpaid, id)
		}

		if len(unpaid) > 3 {
			err := s.shop.Billing.Pay(ctx, unpaid[0])
			if err != nil && !errors.Is(err, billing.ErrNoInvoice) && !errors.Is(err, billing.ErrNotOpen) {
				return err
			}
			unpaid = unpaid[1:]
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(orderEvery):
		}
	}
}

// makeTrouble has each outside service fail in a way of its own.
func (s *stage) makeTrouble() {
	s.carrier.Fail(sometimes(0.25, errors.New("the carrier answered 429 Too Many Requests"))) // mended by quick retries
	s.journal.Fail(sometimes(0.1, errJournalDown))                                            // mended by the cron job

	// A mistyped address goes dead. It bounces only once, as if support had
	// then corrected it, so that resubmitting frees the key.
	bounced := map[string]bool{}
	s.mailer.Fail(func(request string) error {
		address, _, _ := strings.Cut(request, ":")
		if !strings.HasSuffix(address, mistyped) || bounced[address] {
			return nil
		}
		bounced[address] = true
		return fmt.Errorf("the mail server answered 550 5.1.1: %w", mail.ErrNoMailbox)
	})
}

func sometimes(chance float64, err error) func(string) error {
	return func(string) error {
		if rand.Float64() < chance {
			return err
		}
		return nil
	}
}
