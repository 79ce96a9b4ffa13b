package inbox_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/servers/broker"
)

func subscribe(t *testing.T, b *broker.Server, topic string) (next func() *message.Message, _ message.Subscriber) {
	subscriber := subscriberOf(b, "group")
	t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	return func() *message.Message {
		select {
		case msg := <-messages:
			return msg
		case <-time.After(patience):
			require.FailNow(t, "no message came")
			return nil
		}
	}, subscriber
}

func TestASubscriberMovesPastAMessageOnlyOnceItIsAcknowledged(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	produce(t, b, kgo.KeyStringRecord("a", "first"), kgo.KeyStringRecord("b", "second"))
	next, subscriber := subscribe(t, b, topic)
	next().Nack()
	again := next()
	assert.Equal(t, "first", string(again.Payload))
	assert.Equal(t, "a", again.Metadata.Get(externalize.MetadataKey))
	again.Ack()
	assert.Equal(t, "second", string(next().Payload))
	require.NoError(t, subscriber.Close())
	assert.Nil(t, next(), "the channel is closed")

	next, _ = subscribe(t, b, topic)
	assert.Equal(t, "second", string(next().Payload))
}

func TestASubscriberWaitsForItsTopicAndSkipsAbortedRecords(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	next, _ := subscribe(t, b, "late")
	require.NoError(t, b.CreateTopic(t.Context(), "late", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Brokers...), kgo.DefaultProduceTopic("late"), kgo.TransactionalID("producer"))
	require.NoError(t, err)
	defer client.Close()
	write := func(value string, end kgo.TransactionEndTry) {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), end))
	}
	write("aborted", kgo.TryAbort)
	write("committed", kgo.TryCommit)
	assert.Equal(t, "committed", string(next().Payload))
}
