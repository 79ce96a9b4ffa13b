package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/cmd/demo/shop/billing"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/registry"
)

const (
	gadget      = "GADGET-7"
	gadgetCents = 4500

	invoiceIssued = "billing.InvoiceIssued"
	auditListener = "audit.record"
	kafkaListener = "externalize." + topic
)

var errJournalDown = errors.New("the journal answered 503 Service Unavailable")

// atomic shows that an event exists if, and only if, its transaction commits.
func (s *stage) atomic(ctx context.Context) error {
	errChangedMind := errors.New("the customer changed their mind")
	err := s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if err := s.shop.Billing.Issue(ctx, tx, &billing.Invoice{SKU: "WIDGET-3", AmountCents: 1200}); err != nil {
			return err
		}
		return errChangedMind
	})
	if !errors.Is(err, errChangedMind) {
		return fmt.Errorf("issue an invoice and roll back: %w", err)
	}
	if err := s.expectRows(ctx, rows{}); err != nil {
		return err
	}
	s.good("An invoice is issued and rolled back. It leaves no row.")

	if err := s.issue(ctx); err != nil {
		return err
	}
	want := rows{Invoices: 1, Archived: 2}
	if err := s.awaitRows(ctx, want); err != nil {
		return err
	}
	records, err := s.readBack(ctx, 1)
	if err != nil {
		return err
	}
	record := fmt.Sprintf("topic=%s key=%s value=%s", records[0].Topic, records[0].Key, records[0].Value)
	if err := expect("the record", record, `topic=invoices key=1 value={"invoiceId":1,"sku":"GADGET-7","amountCents":4500}`); err != nil {
		return err
	}
	s.good("Another commits, and is read back from Kafka:")
	s.quote(record)
	s.good("%d archive rows (%s and %s), %d outstanding.", want.Archived, auditListener, kafkaListener, want.Incomplete)
	return nil
}

// flaky shows that a failure is kept, and mended without anyone's help.
func (s *stage) flaky(ctx context.Context) error {
	s.journal.Fail(func(string) error { return errJournalDown })
	if err := s.issue(ctx); err != nil {
		return err
	}
	want := rows{Invoices: 2, Archived: 3, Incomplete: 1}
	if err := s.awaitRows(ctx, want); err != nil {
		return err
	}
	failure, err := s.awaitFailure(ctx, registry.Filter{Listener: auditListener, States: []registry.State{registry.Failed}})
	if err != nil {
		return err
	}
	s.bad("Invoice %s commits, and %s fails:", failure.Key, failure.Listener)
	s.quote(failure.LastError)
	s.good("%d incomplete. Kafka has the invoice all the same.", want.Incomplete)

	s.journal.Mend()
	s.say("The journal recovers.")
	want = rows{Invoices: 2, Archived: 4}
	if err := s.awaitRows(ctx, want); err != nil {
		return err
	}
	if err := expect("journal entries", len(s.journal.Accepted()), want.Invoices); err != nil {
		return err
	}
	s.good("The cron job resubmits it: %d incomplete, and the journal has both invoices.", want.Incomplete)
	return nil
}

// outage shows that the broker is not needed to commit.
func (s *stage) outage(ctx context.Context) error {
	const before, during = 2, 20
	if !s.kafka.Embedded() {
		s.say("Your cluster is not the demo's to stop, so the shop restarts on an embedded broker.")
		if err := s.moveToEmbeddedBroker(ctx); err != nil {
			return err
		}
	}
	if err := s.kafka.Down(); err != nil {
		return err
	}
	s.bad("The broker is stopped.")
	for range during {
		if err := s.issue(ctx); err != nil {
			return err
		}
	}
	if err := s.awaitRows(ctx, rows{Invoices: before + during, Archived: 2*before + during, Incomplete: during}); err != nil {
		return err
	}
	if _, err := s.awaitFailure(ctx, registry.Filter{Listener: kafkaListener}); err != nil {
		return err
	}
	s.good("%d more invoices commit and are audited. Their sends fail, and wait in the registry.", during)

	if err := s.kafka.Up(); err != nil {
		return err
	}
	s.say("The broker returns.")
	want := rows{Invoices: before + during, Archived: 2 * (before + during)}
	if err := s.awaitRows(ctx, want); err != nil {
		return err
	}
	records, err := s.readBack(ctx, during)
	if err != nil {
		return err
	}
	s.good("All %d are read back from Kafka. %d outstanding.", len(records), want.Incomplete)
	return nil
}

func (s *stage) moveToEmbeddedBroker(ctx context.Context) (err error) {
	if s.kafka, err = s.startKafka(ctx, broker.Options{Private: true}); err != nil {
		return err
	}
	return s.openShop(ctx, s.pace)
}

func (s *stage) issue(ctx context.Context) error {
	return s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return s.shop.Billing.Issue(ctx, tx, &billing.Invoice{SKU: gadget, AmountCents: gadgetCents})
	})
}
