package inbox_test

import (
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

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

func TestASubscriberReadsFewLargeRecordsAhead(t *testing.T) {
	t.Parallel()
	const n = 50
	b := newBroker(t, 1)
	large := make([]byte, 600_000)
	_, _ = rand.Read(large) // so that one fills a fetch, compressed or not
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = kgo.SliceRecord(large)
	}
	produce(t, b, records...)
	var fetched atomic.Int64
	b.Fake().ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			fetched.Store(topic.Partitions[0].FetchOffset)
		}
		return nil, nil, false
	})
	next, _ := subscribe(t, b, topic)
	for i := range int64(10) {
		next().Nack() // a handler that is slower than the broker
		next().Ack()
		require.Less(t, fetched.Load(), i+20)
	}
	assert.Positive(t, fetched.Load())
}

func TestAGroupWhoseOffsetIsPastTheLogCommitsAgain(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Brokers...), kgo.MaxVersions(kversion.V3_0_0()))
	require.NoError(t, err)
	defer client.Close()
	commit := kmsg.NewPtrOffsetCommitRequest()
	commit.Group, commit.Topics = "group", []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 3}}}}
	response, err := commit.RequestWith(t.Context(), client)
	require.NoError(t, err)
	require.Zero(t, response.Topics[0].Partitions[0].ErrorCode)

	produce(t, b, kgo.StringRecord("0"), kgo.StringRecord("1"))
	next, subscriber := subscribe(t, b, topic)
	next().Ack()
	next()
	require.NoError(t, subscriber.Close())

	produce(t, b, kgo.StringRecord("2"), kgo.StringRecord("3"))
	next, _ = subscribe(t, b, topic)
	assert.Equal(t, "1", string(next().Payload))
}
