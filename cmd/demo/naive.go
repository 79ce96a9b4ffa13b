package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/cmd/demo/shop/billing/events"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

// naive loses an event, on a table and a broker of its own.
func (s *stage) naive(ctx context.Context) error {
	server, err := s.startKafka(ctx, broker.Options{Private: true})
	if err != nil {
		return err
	}
	if _, err := s.db.ExecContext(ctx, "CREATE TABLE naive_invoices (id bigint PRIMARY KEY)"); err != nil {
		return err
	}
	issue := func(id int64, timeout time.Duration) error {
		if _, err := s.db.ExecContext(ctx, "INSERT INTO naive_invoices VALUES (?)", id); err != nil {
			return err
		}
		return send(ctx, kafka.Config{Brokers: server.Brokers, Timeout: timeout}, id)
	}

	if err := server.Down(); err != nil {
		return err
	}
	if err := issue(1, 500*time.Millisecond); err == nil {
		return errors.New("a send succeeded while the broker was down")
	}
	s.bad("Invoice 1 commits, but the broker is unreachable and the send fails.")

	if err := server.Up(); err != nil {
		return err
	}
	if err := issue(2, patience); err != nil {
		return err
	}
	s.say("The broker returns. Invoice 2 commits, and is sent.")

	stored, err := s.db.NewSelect().Table("naive_invoices").Count(ctx)
	if err != nil {
		return err
	}
	records, err := server.Read(ctx, topic, 1)
	if err != nil {
		return err
	}
	if err := errors.Join(expect("invoices", stored, 2), expect("records", len(records), 1), expect("key", string(records[0].Key), "2")); err != nil {
		return err
	}
	s.bad("The database has %d invoices and Kafka has %d. Nobody will ever hear of invoice 1.", stored, len(records))
	return nil
}

// send goes straight to Kafka, and keeps no record of having tried.
func send(ctx context.Context, config kafka.Config, invoiceID int64) error {
	payload, err := json.Marshal(events.InvoiceIssued{InvoiceID: invoiceID, SKU: gadget, AmountCents: gadgetCents})
	if err != nil {
		return err
	}
	record := message.NewMessageWithContext(ctx, watermill.NewUUID(), payload)
	record.Metadata.Set(externalize.MetadataKey, strconv.FormatInt(invoiceID, 10))
	publisher := kafka.Publisher(config)
	return errors.Join(publisher.Publish(topic, record), publisher.Close())
}
