package kafka_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/servers/broker"
)

const (
	topic    = "invoices"
	patience = time.Minute
)

// Every test closes its publisher, so none may leave a goroutine. The timer of
// sarama's circuit breaker can't be stopped, but ends by itself after 10 seconds.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/eapache/go-resiliency/breaker.(*Breaker).timer"))
}

// rig is a private broker with one topic, and a publisher to it.
type rig struct {
	*broker.Server
	t         *testing.T
	publisher externalize.BatchPublisher
}

func newRig(t *testing.T, partitions int32, config kafka.Config, opts broker.Options) *rig {
	t.Helper()
	t.Parallel()
	opts.Private = true
	server, err := broker.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.Fake().CreateTopic(topic, partitions, nil))
	config.Brokers = server.Brokers
	r := &rig{Server: server, t: t, publisher: kafka.Publisher(config)}
	t.Cleanup(func() { assert.NoError(t, r.publisher.Close()) })
	return r
}

func plainRig(t *testing.T, partitions int32) *rig {
	t.Helper()
	return newRig(t, partitions, kafka.Config{}, broker.Options{})
}

func newMessage(ctx context.Context, key, value string) *message.Message {
	msg := message.NewMessageWithContext(ctx, "id-"+key, []byte(value))
	msg.Metadata.Set(externalize.MetadataKey, key)
	return msg
}

func (r *rig) send(key, value string) error {
	return r.publisher.Publish(topic, newMessage(r.t.Context(), key, value))
}

// insist sends until the broker acknowledges, as the dispatcher does.
func (r *rig) insist(key, value string) {
	assert.Eventually(r.t, func() bool { return r.send(key, value) == nil }, patience, 5*time.Millisecond)
}

// records returns all that the topic holds now.
func (r *rig) records(topic string) []broker.Record {
	r.t.Helper()
	n := 0
	for _, partition := range r.Fake().PartitionInfos(topic) {
		n += int(partition.HighWatermark)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	records, err := r.Read(ctx, topic, n)
	require.NoError(r.t, err)
	return records
}

func (r *rig) values() (values []string) {
	r.t.Helper()
	for _, record := range r.records(topic) {
		values = append(values, string(record.Value))
	}
	return values
}

// holdNextProduce delays one produce request inside the broker. Once release
// returns, the broker handles it ahead of any new request.
func (r *rig) holdNextProduce() (held <-chan struct{}, release func()) {
	arrived, gate, woken := make(chan struct{}), make(chan struct{}), make(chan struct{})
	fake, first := r.Fake(), true
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if first {
			first = false
			close(arrived)
			fake.SleepControl(func() { <-gate })
			close(woken)
		}
		return nil, nil, false
	})
	open := sync.OnceFunc(func() { close(gate) })
	r.t.Cleanup(open)
	return arrived, func() { open(); <-woken }
}

// together runs n jobs at once, and returns their errors.
func together(n int, job func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = job(i) })
	}
	wg.Wait()
	return errs
}

func isPermanent(err error) bool {
	_, permanent := errors.AsType[*dispatch.PermanentError](err)
	return permanent
}
