package externalize_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

const patience = time.Minute

func TestMain(m *testing.M) { pgtest.Main(m) }

type Issued struct {
	_       struct{} `externalize:"invoices"`
	Invoice int      `json:"invoice" event:"key"`
	Step    int      `json:"step"`
	Note    string   `json:"note,omitempty"`
}

type Voided struct {
	_       struct{} `externalize:"invoices"`
	Invoice int      `json:"invoice" event:"key"`
	Step    int      `json:"step"`
}

// Paid has no annotation.
type Paid struct {
	Invoice  int    `json:"invoice" event:"key"`
	Step     int    `json:"step"`
	Customer string `json:"customer"`
}

type invoiceEvent interface{ invoice() int }

func (e Issued) invoice() int { return e.Invoice }
func (e Voided) invoice() int { return e.Invoice }

// shop is a schema, a private broker with the topics "invoices" and
// "payments", and the bus that was started last.
type shop struct {
	t       testing.TB
	db      *bun.DB
	kafka   *broker.Server
	config  modulith.Config
	bus     *modulith.Bus
	billing *modules.Module
}

func newShop(t testing.TB) *shop {
	t.Helper()
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	server, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.CreateTopic(t.Context(), "invoices", 4))
	require.NoError(t, server.CreateTopic(t.Context(), "payments", 1))
	return &shop{t: t, db: pgtest.DB(t), kafka: server, config: modulith.Config{Schema: pgtest.Schema(t), Logger: slog.New(slog.DiscardHandler)}}
}

func (s *shop) toKafka(routes ...externalize.AnyRoute) externalize.Externalizer {
	return externalize.To(kafka.Publisher(kafka.Config{Brokers: s.kafka.Brokers}), routes...)
}

// start declares the three events, unless it is given others.
func (s *shop) start(to externalize.Externalizer, events ...modules.Declaration) error {
	if events == nil {
		events = []modules.Declaration{modules.Event[Issued]("Issued"), modules.Event[Voided]("Voided"), modules.Event[Paid]("Paid")}
	}
	config := s.config
	config.Externalize = to
	bus := modulith.New(s.db, config)
	s.bus, s.billing = bus, bus.Module("billing")
	s.billing.Declare(events...)
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		assert.NoError(s.t, bus.Stop(ctx))
	})
	return bus.Start(s.t.Context())
}

func (s *shop) publish(events ...any) {
	s.t.Helper()
	s.publishIn(s.t.Context(), events...)
}

func (s *shop) publishIn(ctx context.Context, events ...any) {
	s.t.Helper()
	require.NoError(s.t, s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return s.billing.Publish(ctx, tx, events...)
	}))
}

func (s *shop) incomplete(filter registry.Filter) []registry.Publication {
	s.t.Helper()
	rows, _, err := s.bus.Registry().List(s.t.Context(), filter, registry.Page{Limit: 1000})
	require.NoError(s.t, err)
	return rows
}

// await waits until exactly n incomplete publications match.
func (s *shop) await(n int, filter registry.Filter) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		got, err := s.bus.Registry().Count(s.t.Context(), filter)
		require.NoError(t, err)
		assert.Equal(t, n, got)
	}, patience, 20*time.Millisecond)
}

// records returns all that a topic holds now.
func (s *shop) records(topic string) []broker.Record {
	s.t.Helper()
	n := 0
	for _, partition := range s.kafka.Fake().PartitionInfos(topic) {
		n += int(partition.HighWatermark)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	records, err := s.kafka.Read(ctx, topic, n)
	require.NoError(s.t, err)
	return records
}

// delivered returns a topic's records once nothing is owed.
func (s *shop) delivered(topic string) []broker.Record {
	s.t.Helper()
	s.await(0, registry.Filter{})
	return s.records(topic)
}

// steps returns each key's steps in the topic's order, without immediate repeats.
func steps(t *testing.T, records []broker.Record) map[string][]int {
	t.Helper()
	byKey := map[string][]int{}
	for _, record := range records {
		var value struct{ Step int }
		require.NoError(t, json.Unmarshal(record.Value, &value))
		byKey[string(record.Key)] = slices.Compact(append(byKey[string(record.Key)], value.Step))
	}
	return byKey
}

func dead() registry.Filter { return registry.Filter{States: []registry.State{registry.Dead}} }
