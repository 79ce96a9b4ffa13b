package externalize_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/registry"
)

// history returns events of two types for each invoice, and the steps that each key must show.
func history(invoices, perInvoice int) (events []any, want map[string][]int) {
	want = map[string][]int{}
	for step := range perInvoice {
		for invoice := range invoices {
			events = append(events, []any{Issued{Invoice: invoice, Step: step}, Voided{Invoice: invoice, Step: step}}[step%2])
			want[strconv.Itoa(invoice)] = append(want[strconv.Itoa(invoice)], step)
		}
	}
	return events, want
}

// watched counts a publisher's failures.
type watched struct {
	message.Publisher
	failures atomic.Int64
}

func (s *shop) watchedKafka(timeout time.Duration) *watched {
	return &watched{Publisher: kafka.Publisher(kafka.Config{Brokers: s.kafka.Brokers, Timeout: timeout})}
}

func (w *watched) Publish(topic string, messages ...*message.Message) error {
	err := w.Publisher.Publish(topic, messages...)
	if err != nil {
		w.failures.Add(1)
	}
	return err
}

func (w *watched) awaitFailures(t *testing.T, n int64) {
	t.Helper()
	require.Eventually(t, func() bool { return w.failures.Load() >= n }, patience, 10*time.Millisecond)
}

func TestEachKeyKeepsItsOrderAndTheJavaPartitionAcrossEventTypesAndErrors(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(s.toKafka(externalize.Route[invoiceEvent]{Topic: "payments"})))
	requests := 0
	faults := s.kafka.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnknownServerError, Count: 4,
		When: func(kmsg.Request) bool { requests++; return requests%5 == 0 }})
	events, want := history(100, 20)

	s.publish(events...)

	records := s.delivered("invoices")
	assert.Equal(t, 4, faults.Hits())
	assert.Equal(t, want, steps(t, records))
	assert.Equal(t, want, steps(t, s.delivered("payments")))
	java := kgo.StickyKeyPartitioner(nil).ForTopic("invoices")
	for _, record := range records {
		require.EqualValues(t, java.Partition(&kgo.Record{Key: record.Key}, 4), record.Partition)
	}
}

func TestAnOutageFromTheStartAndPastTheGiveUpAgeLosesNothing(t *testing.T) {
	s := newShop(t)
	s.config.Resubmit = modulith.Resubmit{GiveUpAfter: time.Millisecond}
	require.NoError(t, s.kafka.Down())
	publisher := s.watchedKafka(0)
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(2, 10)

	s.publish(events...)

	publisher.awaitFailures(t, 4)
	rows := s.incomplete(registry.Filter{})
	require.Len(t, rows, len(events))
	for _, row := range rows {
		assert.Equal(t, registry.Pending, row.State)
		assert.Zero(t, row.Attempts)
	}
	require.NoError(t, s.kafka.Up())
	assert.Equal(t, want, steps(t, s.delivered("invoices")))
}

// silence makes the broker swallow produce requests while on is true.
func (s *shop) silence(on *atomic.Bool) (swallowed *atomic.Int64) {
	fake, swallowed := s.kafka.Fake(), new(atomic.Int64)
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		silent := on.Load()
		if silent {
			swallowed.Add(1)
		}
		return nil, nil, silent
	})
	on.Store(true)
	return swallowed
}

func TestASendToASilentBrokerTimesOutAndItsRowWaits(t *testing.T) {
	s := newShop(t)
	var silent atomic.Bool
	s.silence(&silent)
	publisher := s.watchedKafka(500 * time.Millisecond)
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(1, 3)

	s.publish(events...)

	publisher.awaitFailures(t, 1)
	s.await(3, registry.Filter{States: []registry.State{registry.Pending}})
	silent.Store(false)
	assert.Equal(t, want, steps(t, s.delivered("invoices")))
}

func TestStopDoesNotWaitForASilentBrokerAndTheNextInstanceSends(t *testing.T) {
	s := newShop(t)
	var silent atomic.Bool
	swallowed := s.silence(&silent)
	require.NoError(t, s.start(externalize.To(s.watchedKafka(time.Hour))))
	events, want := history(1, 3)
	s.publish(events...)
	require.Eventually(t, func() bool { return swallowed.Load() > 0 }, patience, 10*time.Millisecond)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, s.bus.Stop(ctx), context.DeadlineExceeded)

	s.await(3, registry.Filter{States: []registry.State{registry.Pending}})
	silent.Store(false)
	require.NoError(t, s.start(s.toKafka()))
	assert.Equal(t, want, steps(t, s.delivered("invoices")))
}

func TestARecordThatIsTooLargeGoesDeadAndHoldsOnlyItsKey(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(s.toKafka()))
	events, want := history(20, 2)
	events[7] = Issued{Invoice: 7, Note: strings.Repeat("x", 2<<20)}
	delete(want, "7")

	s.publish(events...)

	s.await(1, dead())
	s.await(2, registry.Filter{})
	assert.Contains(t, s.incomplete(dead())[0].LastError, "too large")
	assert.Equal(t, want, steps(t, s.records("invoices")))
}

func TestAMissingTopicWaitsWhileOthersFlow(t *testing.T) {
	s := newShop(t)
	publisher := s.watchedKafka(0)
	require.NoError(t, s.start(externalize.To(publisher, externalize.Route[invoiceEvent]{Topic: "late.v1"})))
	events, want := history(20, 4)

	s.publish(events...)

	publisher.awaitFailures(t, 1)
	s.await(0, registry.Filter{Listener: "externalize.invoices"})
	s.await(len(events), registry.Filter{Listener: "externalize.late.v1", States: []registry.State{registry.Pending}})
	require.NoError(t, s.kafka.CreateTopic(t.Context(), "late.v1", 2))
	assert.Equal(t, want, steps(t, s.delivered("late.v1")))
}

func BenchmarkABacklogDrainsToKafka(b *testing.B) {
	s := newShop(b)
	s.config.PublishOnly = true
	require.NoError(b, s.start(s.toKafka()))
	events := make([]any, b.N)
	for i := range events {
		events[i] = Issued{Invoice: i % 10_000, Step: i}
	}
	s.publish(events...)
	s.config.PublishOnly = false
	b.ResetTimer()
	require.NoError(b, s.start(s.toKafka()))
	require.Eventually(b, func() bool {
		rows, next, err := s.bus.Registry().List(b.Context(), registry.Filter{}, registry.Page{Limit: 1})
		return err == nil && len(rows) == 0 && next == ""
	}, patience, 50*time.Millisecond)
	b.StopTimer()
	require.Equal(b, b.N, len(s.records("invoices")))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}
