package registry_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

// BenchmarkLargeTables times each call on 5 million archived and 1 million incomplete
// rows, 10,000 of them dead. A filter that matches nothing is a list's worst case.
//
//	go test ./registry -run '^$' -bench LargeTables -benchtime 3x
func BenchmarkLargeTables(b *testing.B) {
	s, ctx := tables.New(b, postgres.Pgx), b.Context()
	s.Fill()
	const idle = "reports.totals"
	s.Listener(store.Subscription{Name: idle, Events: []string{tables.Issued}})
	r, a := registry.New(s.DB, s.Schema), archive.New(s.DB, s.Schema)
	run := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, call())
			}
		})
	}
	event := uuid.MustParse("00000000-0000-0000-0000-000000001000")

	run("Stats", func() error { _, err := r.Stats(ctx); return err })
	run("Count", func() error { _, err := r.Count(ctx, registry.Filter{}); return err })
	run("Blocked", func() error { _, _, err := r.Blocked(ctx, registry.Filter{}, registry.Page{}); return err })
	run("Get", func() error { _, err := r.Get(ctx, 2_500_000); return err })
	run("Outcomes", func() error { _, err := r.Outcomes(ctx, event); return err })
	run("Resubmit/nothing", func() error { _, err := r.Resubmit(ctx, registry.Filter{OlderThan: time.Minute}); return err })
	run("Expire/nothing", func() error { _, err := a.Expire(ctx, 30*day); return err })
	run("archive.Count", func() error { _, err := a.Count(ctx, registry.Filter{}); return err })
	for _, c := range []struct {
		name   string
		filter registry.Filter
	}{
		{"all", registry.Filter{}},
		{"key", registry.Filter{Key: "customer-7"}},
		{"event_id", registry.Filter{EventID: event}},
		{"age", registry.Filter{OlderThan: 20 * day}},
		{"listener", registry.Filter{Listener: tables.Mail}},
		{"idle_listener", registry.Filter{Listener: idle}},
		{"rare_event", registry.Filter{Event: tables.Paid}},
		{"unknown_event", registry.Filter{Event: "billing.Misspelt"}},
		{"failed", registry.Filter{States: []registry.State{registry.Failed}}},
	} {
		page := registry.Page{NewestFirst: true}
		run("List/"+c.name, func() error { _, _, err := r.List(ctx, c.filter, page); return err })
		if c.filter.States == nil {
			run("archive.List/"+c.name, func() error { _, _, err := a.List(ctx, c.filter, page); return err })
		}
	}
	run("archive.List/unknown_event_with_patience", func() error {
		_, _, err := a.List(ctx, registry.Filter{Event: "billing.Misspelt"}, registry.Page{NewestFirst: true, Patience: 500 * time.Millisecond})
		return err
	})

	// These change the tables, so each runs once.
	once := func(name string, call func() (int, error)) {
		var took time.Duration
		var rows int
		b.Run(name, func(b *testing.B) {
			if took == 0 {
				began := time.Now()
				n, err := call()
				require.NoError(b, err)
				took, rows = time.Since(began), n
			}
			b.ReportMetric(float64(took), "ns/op")
			b.ReportMetric(float64(rows), "rows")
		})
	}
	erase := func(subject registry.Subject) func() (int, error) {
		return func() (int, error) { e, err := r.Erase(ctx, subject); return e.Completed + e.Incomplete, err }
	}
	once("Erase/key", erase(registry.Subject{Key: "customer-8"}))
	once("Erase/field", erase(registry.Subject{Field: "customer", Value: "c-99999"}))
	once("Replay", func() (int, error) { return a.Replay(ctx, idle, registry.Filter{OlderThan: 24 * day}) })
	once("Discard", func() (int, error) { return r.Discard(ctx, registry.Filter{Listener: idle}, "benchmark") })
	once("Expire", func() (int, error) { return a.Expire(ctx, 24*day) })
}
