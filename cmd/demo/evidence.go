package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/modulith/modulith/cmd/demo/shop/billing"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/registry"
)

// rows counts the invoices, and the publications of their events.
type rows struct{ Invoices, Archived, Incomplete int }

func (r rows) String() string {
	return fmt.Sprintf("%d invoices with %d archived and %d incomplete publications", r.Invoices, r.Archived, r.Incomplete)
}

func (s *stage) expectRows(ctx context.Context, want rows) error {
	filter := registry.Filter{Event: invoiceIssued}
	invoices, invoicesErr := s.db.NewSelect().Model((*billing.Invoice)(nil)).Count(ctx)
	incomplete, registryErr := s.bus.Registry().Count(ctx, filter)
	archived, archiveErr := s.bus.Archive().Count(ctx, filter)
	if err := errors.Join(invoicesErr, registryErr, archiveErr); err != nil {
		return err
	}
	return expect("rows", rows{Invoices: int(invoices), Archived: archived, Incomplete: incomplete}, want)
}

func (s *stage) awaitRows(ctx context.Context, want rows) error {
	return await(ctx, func() error { return s.expectRows(ctx, want) })
}

// awaitFailure returns a matching publication whose attempt has failed.
func (s *stage) awaitFailure(ctx context.Context, filter registry.Filter) (failure registry.Publication, err error) {
	err = await(ctx, func() error {
		publications, _, err := s.bus.Registry().List(ctx, filter, registry.Page{})
		if err != nil {
			return err
		}
		for _, failure = range publications {
			if failure.LastError != "" {
				return nil
			}
		}
		return fmt.Errorf("%s has not failed", filter.Listener)
	})
	return failure, err
}

// readBack reads from Kafka the records of the last n completed sends. It knows
// them by their event ids, because the topic may hold others' records too.
func (s *stage) readBack(ctx context.Context, n int) ([]broker.Record, error) {
	sends, _, err := s.bus.Archive().List(ctx, registry.Filter{Listener: kafkaListener}, registry.Page{Limit: n, NewestFirst: true})
	if err != nil {
		return nil, err
	}
	missing := map[string]bool{}
	for _, send := range sends {
		missing[send.EventID.String()] = true
	}
	var found []broker.Record
	seen := 0
	_, err = s.kafka.ReadUntil(ctx, topic, func(records []broker.Record) bool {
		for _, record := range records[seen:] {
			if id := record.Headers[externalize.HeaderID]; missing[id] {
				delete(missing, id)
				found = append(found, record)
			}
		}
		seen = len(records)
		return len(missing) == 0
	})
	return found, errors.Join(err, expect("records in Kafka", len(found), n))
}
