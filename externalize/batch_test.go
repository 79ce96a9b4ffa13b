package externalize_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

// wrapped is the Kafka publisher with a test's code around its Publish.
type wrapped struct {
	externalize.BatchPublisher
	around   func(messages []*message.Message, publish func([]*message.Message) error) error
	batches  atomic.Int64
	failures atomic.Int64
}

// connected returns a publisher that knows the partitions of "invoices", because it has
// sent a record there with the key "first".
func (s *shop) connected(timeout time.Duration) *wrapped {
	p := kafka.Publisher(kafka.Config{Brokers: s.kafka.Brokers, Timeout: timeout})
	first := message.NewMessage("first", []byte("{}"))
	first.Metadata.Set(externalize.MetadataKey, "first")
	require.Eventually(s.t, func() bool { return p.Publish("invoices", first) == nil }, patience, 10*time.Millisecond)
	return &wrapped{BatchPublisher: p, around: func(m []*message.Message, publish func([]*message.Message) error) error { return publish(m) }}
}

func (w *wrapped) Publish(topic string, messages ...*message.Message) error {
	if len(messages) > 1 {
		w.batches.Add(1)
	}
	err := w.around(messages, func(m []*message.Message) error { return w.BatchPublisher.Publish(topic, m...) })
	if err != nil {
		w.failures.Add(1)
	}
	return err
}

func (w *wrapped) partition(key string) int {
	partition, _ := w.Partition("invoices", key)
	return partition
}

// sent returns the steps in "invoices", without the record that connected sent.
func (s *shop) sent(t *testing.T) map[string][]int {
	got := steps(t, s.records("invoices"))
	delete(got, "first")
	return got
}

func TestABadEventOfABatchGoesDeadAloneAndNoOtherIsSentTwice(t *testing.T) {
	s := newShop(t)
	publisher := s.connected(0)
	require.NoError(t, s.start(externalize.To(publisher, externalize.Route[Issued]{
		When: func(e Issued) bool { return e.Note != "private" },
		Headers: func(e Issued) map[string]string {
			if e.Note == "unmappable" {
				return map[string]string{externalize.HeaderID: "reserved"}
			}
			return nil
		},
	})))
	events, want := history(100, 2)
	events[7] = Issued{Invoice: 7, Note: strings.Repeat("x", 2<<20)}
	events[50], want["50"] = Issued{Invoice: 50, Note: "private"}, []int{1}
	delete(want, "7")
	for invoice := range 7 { // one of them shares the large one's batch
		events[invoice] = Issued{Invoice: invoice, Note: "unmappable"}
		delete(want, strconv.Itoa(invoice))
	}

	s.publish(events...)

	s.await(8, dead())
	s.await(16, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
	assert.Len(t, s.records("invoices"), 1+200-16-1)
	assert.Positive(t, publisher.batches.Load())
}

func TestARouteThatPanicsFailsOnlyItsOwnEventOfABatch(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(externalize.To(s.connected(0), externalize.Route[Issued]{Map: func(e Issued) any {
		if e.Invoice == 30 {
			panic("a bug")
		}
		return e
	}})))
	events, want := history(100, 2)
	delete(want, "30")

	s.publish(events...)

	s.await(2, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
	assert.Len(t, s.records("invoices"), 1+198)
}

func TestASlowPartitionHoldsNoKeyOfAnother(t *testing.T) {
	s := newShop(t)
	publisher, gate := s.connected(0), make(chan struct{})
	publisher.around = func(messages []*message.Message, publish func([]*message.Message) error) error {
		if slices.ContainsFunc(messages, func(m *message.Message) bool {
			return publisher.partition(m.Metadata.Get(externalize.MetadataKey)) == 0
		}) {
			select {
			case <-gate:
			case <-t.Context().Done():
			}
		}
		return publish(messages)
	}
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(100, 5)
	slow := 0
	for key := range want {
		if publisher.partition(key) == 0 {
			slow += 5
		}
	}
	require.Positive(t, slow)

	s.publish(events...)

	s.await(slow, registry.Filter{})
	close(gate)
	s.await(0, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
	assert.Positive(t, publisher.batches.Load())
}

func TestOfABatchThatPartlyFailsOnlyTheFailuresGoAgain(t *testing.T) {
	s := newShop(t)
	publisher := s.connected(0)
	publisher.around = func(messages []*message.Message, publish func([]*message.Message) error) error {
		if len(messages) == 1 || publisher.failures.Load() >= 6 {
			return publish(messages)
		}
		errs := make(externalize.BatchError, len(messages))
		errs[0] = errors.New("no leader")
		assert.NoError(t, publish(messages[1:]))
		return errs
	}
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(50, 6)

	s.publish(events...)

	assert.Len(t, s.delivered("invoices"), 1+len(events))
	assert.Equal(t, want, s.sent(t))
	assert.Positive(t, publisher.failures.Load())
}

func TestABatchErrorOfTheWrongLengthCompletesNothing(t *testing.T) {
	s := newShop(t)
	publisher := s.connected(0)
	publisher.around = func(messages []*message.Message, publish func([]*message.Message) error) error {
		if len(messages) > 1 && publisher.failures.Load() == 0 {
			return externalize.BatchError{errors.New("no leader")}
		}
		return publish(messages)
	}
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(50, 2)

	s.publish(events...)

	s.await(0, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
	assert.Positive(t, publisher.failures.Load())
}

func TestEachMessageOfABatchHasItsOwnEventsContext(t *testing.T) {
	s := newShop(t)
	publisher := s.connected(0)
	publisher.around = func(messages []*message.Message, publish func([]*message.Message) error) error {
		for _, msg := range messages {
			assert.Equal(t, msg.UUID, listener.Delivery(msg.Context()).EventID.String())
		}
		return publish(messages)
	}
	require.NoError(t, s.start(externalize.To(publisher)))
	events, _ := history(50, 1)

	s.publish(events...)

	s.await(0, registry.Filter{})
	assert.Positive(t, publisher.batches.Load())
}

func TestBatchesThatTimeOutWaitUnchargedAndKeepEachKeysOrder(t *testing.T) {
	s := newShop(t)
	s.config.Resubmit = modulith.Resubmit{GiveUpAfter: time.Millisecond}
	publisher := s.connected(500 * time.Millisecond)
	var silent atomic.Bool
	s.silence(&silent)
	require.NoError(t, s.start(externalize.To(publisher)))
	events, want := history(40, 3)

	s.publish(events...)

	require.Eventually(t, func() bool { return publisher.failures.Load() > 0 }, patience, 10*time.Millisecond)
	rows := s.incomplete(registry.Filter{States: []registry.State{registry.Pending}})
	require.Len(t, rows, len(events))
	for _, row := range rows {
		assert.Zero(t, row.Attempts)
	}
	silent.Store(false)
	s.await(0, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
	assert.Positive(t, publisher.batches.Load())
}

type panicsAtPartition struct{ externalize.BatchPublisher }

func (panicsAtPartition) Partition(string, string) (int, bool) { panic("a bug") }

func TestKeysGoAloneIfThePublisherPanicsAtTheirPartition(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(externalize.To(panicsAtPartition{s.connected(0)})))
	events, want := history(10, 2)

	s.publish(events...)

	s.await(0, registry.Filter{})
	assert.Equal(t, want, s.sent(t))
}
