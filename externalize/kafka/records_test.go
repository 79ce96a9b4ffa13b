package kafka_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

func TestARecordHasItsKeyValueAndHeaders(t *testing.T) {
	r := plainRig(t, 1)
	msg := newMessage(t.Context(), "7", "payload")
	msg.Metadata.Set("tenant", "acme")
	require.NoError(t, r.publisher.Publish(topic, msg, message.NewMessage("bare", nil)))

	records := r.records(topic)
	require.Len(t, records, 2)
	assert.Equal(t, broker.Record{
		Topic: topic, Key: []byte("7"), Value: []byte("payload"),
		Headers: map[string]string{"tenant": "acme", "_watermill_message_uuid": "id-7"},
	}, records[0])
	assert.Nil(t, records[1].Key)
	assert.Equal(t, []byte{}, records[1].Value, "an empty payload is no tombstone")
}

func TestTheProducerIsIdempotentAndWaitsForAllReplicas(t *testing.T) {
	r := plainRig(t, 1)
	weak := r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1,
		When: func(request kmsg.Request) bool { return request.(*kmsg.ProduceRequest).Acks != -1 }})
	stored := r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend})

	require.NoError(t, r.send("k", "once"))

	assert.Equal(t, 1, stored.Hits(), "the broker stored the record, and reported an error")
	assert.Equal(t, []string{"once"}, r.values())
	assert.Zero(t, weak.Hits())
}

func TestKeysGoToTheJavaClientsPartitions(t *testing.T) {
	const partitions = 97
	r := plainRig(t, partitions)
	// The hashes are those of Apache Kafka's UtilsTest.testMurmur2.
	want := map[string]int32{
		"21": -973932308, "foobar": -790332482, "abc": 479470107,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	}
	for key, hash := range want {
		want[key] = (hash & 0x7fffffff) % partitions
	}
	franz := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	for i := range 200 {
		key := strings.Repeat("é", i%7) + strconv.Itoa(i*7919)
		want[key] = int32(franz.Partition(&kgo.Record{Key: []byte(key)}, partitions))
	}

	for key := range want {
		require.NoError(t, r.send(key, "v"))
	}

	got := map[string]int32{}
	for _, record := range r.records(topic) {
		got[string(record.Key)] = record.Partition
	}
	assert.Equal(t, want, got)
}

func TestRecordsWithoutAKeySpreadOut(t *testing.T) {
	r := plainRig(t, 4)
	require.NoError(t, errors.Join(together(400, func(int) error { return r.send("", "v") })...))
	for _, partition := range r.Fake().PartitionInfos(topic) {
		assert.Positive(t, partition.HighWatermark)
	}
}

func TestOnlyTheOversizedRecordsOfABatchArePermanentFailures(t *testing.T) {
	r := plainRig(t, 1)
	require.NoError(t, r.Fake().CreateTopic("small", 1, map[string]string{"max.message.bytes": "5000"}))
	oversized := func(i int) bool { return i%50 == 25 }

	errs := together(200, func(i int) error {
		value := strings.Repeat("x", 200)
		if oversized(i) {
			value = strings.Repeat("secret", 1000)
		}
		return r.publisher.Publish("small", newMessage(t.Context(), strconv.Itoa(i), value))
	})

	for i, err := range errs {
		if !oversized(i) {
			require.NoError(t, err)
			continue
		}
		require.ErrorIs(t, err, sarama.ErrMessageSizeTooLarge)
		assert.True(t, isPermanent(err))
		assert.ErrorContains(t, err, "6000 bytes")
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.Len(t, r.records("small"), 196)
}

func TestTheTopicsOwnLimitDecidesWhatIsTooLarge(t *testing.T) {
	r := plainRig(t, 1)
	require.NoError(t, r.Fake().CreateTopic("large", 1, map[string]string{"max.message.bytes": "5000000"}))
	value := strings.Repeat("x", 3<<20)

	assert.NoError(t, r.publisher.Publish("large", newMessage(t.Context(), "k", value)))
	assert.True(t, isPermanent(r.send("k", value)))
	assert.True(t, isPermanent(r.publisher.Publish("large", message.NewMessage("huge", make([]byte, 65<<20)))))
	assert.NoError(t, r.send("k", "small"))
}

func TestATopicIsCreatedIfTheClusterDoesThat(t *testing.T) {
	r := newRig(t, 1, kafka.Config{}, broker.Options{Fake: []kfake.Opt{kfake.AllowAutoTopicCreation()}})
	require.NoError(t, r.publisher.Publish("new", newMessage(t.Context(), "k", "v")))
	assert.Len(t, r.records("new"), 1)
}

func BenchmarkAThousandConcurrentSends(b *testing.B) {
	const senders = 1000
	server, err := broker.Start(b.Context(), broker.Options{Fake: []kfake.Opt{kfake.SeedTopics(8, topic), kfake.BlackholeProduce()}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, server.Stop()) })
	publisher := kafka.Publisher(kafka.Config{Brokers: server.Brokers})
	defer publisher.Close()
	value := strings.Repeat("x", 200)
	b.ResetTimer()
	require.NoError(b, errors.Join(together(senders, func(i int) (err error) {
		for n := i; n < b.N && err == nil; n += senders {
			err = publisher.Publish(topic, newMessage(b.Context(), strconv.Itoa(i), value))
		}
		return err
	})...))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}
