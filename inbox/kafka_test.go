package inbox_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// singly hides that a subscriber has batches.
type singly struct{ message.Subscriber }

func withID(id int, key string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(invoice(id)), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(strconv.Itoa(id))}}}
}

func TestATopicArrivesOnceAndInKeyOrderFromItsOldestOffset(t *testing.T) {
	for name, consume := range map[string]func(*testing.T, *inbox.Consumer, message.Subscriber){
		"in batches": func(t *testing.T, c *inbox.Consumer, s message.Subscriber) { run(t, c, s) },
		"singly":     func(t *testing.T, c *inbox.Consumer, s message.Subscriber) { run(t, c, singly{s}) },
		"in a router": func(t *testing.T, c *inbox.Consumer, s message.Subscriber) {
			router := message.NewDefaultRouter(watermill.NopLogger{})
			router.AddConsumerHandler("invoices", topic, s, c.Handle)
			done := make(chan error)
			go func() { done <- router.Run(t.Context()) }()
			t.Cleanup(func() { assert.NoError(t, <-done) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const n, keys = 100, 5
			b := newBroker(t, 3)
			records := []*kgo.Record{{Key: []byte("0"), Value: []byte("unreadable")}}
			for i := range n {
				records = append(records, withID(i, strconv.Itoa(i%keys)), withID(i/2, strconv.Itoa(i/2%keys)))
			}
			produce(t, b, records...)
			s, c := consuming(t, pgtest.DB(t))
			consume(t, c, subscriberOf(b, "shipping"))

			heard, next := s.settled(n), map[string]int64{"0": 0, "1": 1, "2": 2, "3": 3, "4": 4}
			assert.Len(t, heard, n)
			for _, d := range heard {
				require.Equal(t, next[d.Key], d.ID)
				next[d.Key] += keys
			}
			kept := s.rejections()
			require.Len(t, kept, 1)
			assert.Equal(t, "0", kept[0].Headers["kafka_offset"])
		})
	}
}

func TestRecordsWithoutAnIDAreKnownByTheirPlace(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	s, c := consuming(t, pgtest.DB(t))
	produce(t, b, kgo.KeyStringRecord("k", invoice(1)), kgo.KeyStringRecord("k", invoice(1)))
	first := subscriberOf(b, "first")
	run(t, c, first)
	s.settled(2)
	require.NoError(t, first.Close())

	produce(t, b, kgo.KeyStringRecord("k", invoice(2)))
	run(t, c, subscriberOf(b, "from the start again"))
	assert.Equal(t, []int64{1, 1, 2}, ids(s.settled(3)))
}

type Annotated struct {
	_  struct{} `externalize:"invoices"`
	ID int64    `json:"invoiceId"`
}

func TestAConsumerOfTheProducersTypeNeedsNoPublisher(t *testing.T) {
	t.Parallel()
	wire := func(topic string) (*shop, *inbox.Consumer) {
		s := newShop(t, pgtest.DB(t), modulith.Config{})
		s.module.Declare(modules.Event[Annotated]("Annotated"))
		s.module.Listen(listener.On("take", func(context.Context, Annotated) error { return nil }))
		return s, inbox.New(s.module, topic, inbox.Event[Annotated]())
	}
	s, c := wire(topic)
	s.start()
	require.NoError(t, c.Handle(record(invoice(1), "id", "1")))
	s.settled(0)
	done, err := s.Archive().Count(t.Context(), registry.Filter{})
	require.NoError(t, err)
	assert.Equal(t, 1, done)
	assert.ErrorContains(t, s.publish(Annotated{}), "nothing forwards it")

	s, _ = wire("another")
	assert.ErrorContains(t, s.Start(t.Context()), "nothing forwards it")
}

func TestAReceivedEventIsForwardedEverywhereButBack(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	require.NoError(t, b.CreateTopic(t.Context(), "onward", 1))
	s := newShop(t, pgtest.DB(t), modulith.Config{
		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: b.Brokers, Timeout: patience}), externalize.Route[Annotated]{Topic: "onward"}),
	})
	s.module.Declare(modules.Event[Annotated]("Annotated"))
	c := inbox.New(s.module, topic, inbox.Event[Annotated]())
	s.start()
	require.NoError(t, c.Handle(record(invoice(1), "id", "1")))
	s.settled(0)
	assert.EqualValues(t, 1, b.Fake().PartitionInfos("onward")[0].HighWatermark)
	assert.Zero(t, b.Fake().PartitionInfos(topic)[0].HighWatermark)
}

func TestAReceivedEventIsSelectedAndOrderedByItsRoutes(t *testing.T) {
	t.Parallel()
	customer := func(Invoice) string { return "customer" }
	s := newShop(t, pgtest.DB(t), modulith.Config{PublishOnly: true, Externalize: externalize.To(gochannel.NewGoChannel(gochannel.Config{}, nil),
		externalize.Route[Invoice]{Topic: "onward", Key: customer, When: func(i Invoice) bool { return i.ID == 1 }},
		externalize.Route[Invoice]{Topic: topic, Key: customer})})
	c := inbox.New(s.module, topic, inbox.Event[Invoice]())
	s.start()
	require.NoError(t, c.Handle(record(invoice(1), "id", "1", "partition_key", "a")))
	require.NoError(t, c.Handle(record(invoice(2), "id", "2", "partition_key", "b")))

	rows, _, err := s.Registry().List(t.Context(), registry.Filter{}, registry.Page{})
	require.NoError(t, err)
	keys := map[string][]string{}
	for _, row := range rows {
		keys[row.Listener] = append(keys[row.Listener], row.Key)
	}
	assert.Equal(t, map[string][]string{"shipping.note": {"a", "b"}, "externalize.onward": {"customer"}}, keys)
}

func TestTheConsumerOutlastsABrokerThatIsDownAtStartAndLater(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	produce(t, b, withID(1, "k"))
	require.NoError(t, b.Down())
	s, c := consuming(t, pgtest.DB(t))
	subscriber := &watched{Subscriber: subscriberOf(b, "shipping")}
	run(t, c, subscriber)
	require.Eventually(t, subscriber.failed.Load, patience, 5*time.Millisecond)
	require.NoError(t, b.Up())
	s.settled(1)

	require.NoError(t, b.Down())
	require.NoError(t, b.Up())
	produce(t, b, withID(2, "k"))
	assert.Equal(t, []int64{1, 2}, ids(s.settled(2)))
}

// watched notes that its subscriber has met an outage.
type watched struct {
	message.Subscriber
	failed atomic.Bool
}

func (w *watched) ConsumeBatches(ctx context.Context, topic string, handle func(context.Context, []*message.Message) error, _ func(error)) error {
	return w.Subscriber.(inbox.BatchSubscriber).ConsumeBatches(ctx, topic, handle, func(error) { w.failed.Store(true) })
}

func TestWhileTheDatabaseFailsNothingIsAcknowledgedAndAttemptsSlowDown(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	s, c := consuming(t, pgtest.DB(t))
	exec := func(statement string) {
		_, err := s.db.Exec(statement, bun.Ident(s.schema))
		require.NoError(t, err)
	}
	exec(`CREATE SEQUENCE ?0.attempts; ALTER TABLE ?0.publication ADD CONSTRAINT broken CHECK (nextval('?0.attempts') < 0)`)
	produce(t, b, withID(1, "k"))
	began, first := time.Now(), subscriberOf(b, "shipping")
	run(t, c, first)
	require.Eventually(t, func() (enough bool) {
		return s.db.NewRaw(`SELECT last_value >= 5 FROM ?.attempts`, bun.Ident(s.schema)).Scan(t.Context(), &enough) == nil && enough
	}, patience, 5*time.Millisecond)
	assert.GreaterOrEqual(t, time.Since(began), (50+100+200+400)*time.Millisecond)
	require.NoError(t, first.Close())

	exec(`ALTER TABLE ?0.publication DROP CONSTRAINT broken`)
	run(t, c, subscriberOf(b, "shipping"))
	assert.Equal(t, []int64{1}, ids(s.settled(1)))
}

func TestRunReturnsAMistakeInTheSubscriber(t *testing.T) {
	_, c := consuming(t, pgtest.DB(t))
	assert.ErrorIs(t, c.Run(t.Context(), kafka.Subscriber(kafka.Config{}, "shipping")), kafka.ErrConfig)
	assert.ErrorContains(t, c.Run(t.Context(), kafka.Subscriber(kafka.Config{Brokers: []string{"127.0.0.1:1"}}, " ")), "group is empty")
}

// BenchmarkBacklog takes a backlog from Kafka into the registry. No listener runs.
func BenchmarkBacklog(b *testing.B) {
	for _, mode := range []string{"batches", "singly"} {
		b.Run(mode, func(b *testing.B) {
			server := newBroker(b, 4)
			records := make([]*kgo.Record, b.N)
			for i := range records {
				records[i] = withID(i, fmt.Sprint(i%1000))
			}
			produce(b, server, records...)
			s := newShop(b, pgtest.DB(b), modulith.Config{PublishOnly: true})
			c := inbox.New(s.module, topic, inbox.Event[Invoice]())
			s.start()
			subscriber := subscriberOf(server, "shipping")
			if mode == "singly" {
				subscriber = singly{subscriber}
			}
			b.ResetTimer()
			run(b, c, subscriber)
			require.Eventually(b, func() bool {
				n, err := s.Registry().Count(b.Context(), registry.Filter{})
				return err == nil && n == b.N
			}, 10*patience, 50*time.Millisecond)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
