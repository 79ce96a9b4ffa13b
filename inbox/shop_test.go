package inbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

const (
	topic    = "invoices"
	issued   = "billing.InvoiceIssued"
	patience = 3 * time.Minute
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type Invoice struct {
	ID int64 `json:"invoiceId"`
}

type delivery struct {
	Invoice
	listener.Info
}

// shop is a bus whose module "shipping" notes each Invoice that it hears of.
type shop struct {
	*modulith.Bus
	t        testing.TB
	db       *bun.DB
	schema   string
	module   *modules.Module
	rejected *inbox.Rejected

	mu    sync.Mutex
	heard []delivery
}

func newShop(t testing.TB, db *bun.DB, config modulith.Config, options ...modules.EventOption) *shop {
	if config.Schema == "" {
		config.Schema = pgtest.Schema(t)
	}
	config.Logger, config.Lease = slog.New(slog.DiscardHandler), pgtest.Lease
	s := &shop{Bus: modulith.New(db, config), t: t, db: db, schema: config.Schema, rejected: inbox.NewRejected(db, config.Schema)}
	s.module = s.Module("shipping")
	s.module.Declare(modules.Event[Invoice]("Invoice", options...))
	s.module.Listen(listener.On("note", func(ctx context.Context, invoice Invoice) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard = append(s.heard, delivery{invoice, listener.Delivery(ctx)})
		return nil
	}))
	t.Cleanup(func() { assert.NoError(t, s.Stop(context.Background())) })
	return s
}

// consuming returns a started shop, and its consumer of the topic.
func consuming(t testing.TB, db *bun.DB, options ...inbox.Option) (*shop, *inbox.Consumer) {
	s := newShop(t, db, modulith.Config{})
	c := inbox.New(s.module, topic, append(options, inbox.Event[Invoice](issued))...)
	s.start()
	return s, c
}

func (s *shop) start() { require.NoError(s.t, s.Start(s.t.Context())) }

func (s *shop) publish(event any) error {
	return s.db.RunInTx(s.t.Context(), nil, func(ctx context.Context, tx bun.Tx) error { return s.module.Publish(ctx, tx, event) })
}

// settled waits until at least n events are delivered and none is owed, and returns them all.
func (s *shop) settled(n int) (heard []delivery) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		owed, err := s.Registry().Count(s.t.Context(), registry.Filter{})
		s.mu.Lock()
		defer s.mu.Unlock()
		heard = s.heard
		return err == nil && owed == 0 && len(heard) >= n
	}, patience, 5*time.Millisecond)
	return heard
}

func (s *shop) rejections() []inbox.Rejection {
	page, err := s.rejected.List(s.t.Context(), inbox.Filter{}, 0)
	require.NoError(s.t, err)
	return page
}

func ids(heard []delivery) (ids []int64) {
	for _, d := range heard {
		ids = append(ids, d.ID)
	}
	return ids
}

func invoice(id int) string { return fmt.Sprintf(`{"invoiceId":%d}`, id) }

func record(payload string, headers ...string) *message.Message {
	msg := message.NewMessage("", []byte(payload))
	for i := 0; i < len(headers); i += 2 {
		msg.Metadata.Set(headers[i], headers[i+1])
	}
	return msg
}

func onBothDrivers(t *testing.T, test func(*testing.T, *bun.DB)) {
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) { test(t, pgtest.Open(t, driver)) })
	}
}

func newBroker(t testing.TB, partitions int32) *broker.Server {
	b, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Stop()) })
	require.NoError(t, b.CreateTopic(t.Context(), topic, partitions))
	return b
}

// produce writes records as a foreign producer does.
func produce(t testing.TB, b *broker.Server, records ...*kgo.Record) {
	require.NoError(t, send(b, records))
}

func send(b *broker.Server, records []*kgo.Record) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Brokers...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(context.Background(), records...).FirstErr()
}

func subscriberOf(b *broker.Server, group string) message.Subscriber {
	return kafka.Subscriber(kafka.Config{Brokers: b.Brokers}, group)
}

// run runs a consumer until the test ends.
func run(t testing.TB, c *inbox.Consumer, subscriber message.Subscriber) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, c.Run(t.Context(), subscriber)) })
	t.Cleanup(running.Wait)
}
