package kafka_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/modulith/modulith/externalize"
)

// batch returns n messages, whose keys are their positions.
func batch(ctx context.Context, n int, value string) []*message.Message {
	messages := make([]*message.Message, n)
	for i := range messages {
		messages[i] = newMessage(ctx, strconv.Itoa(i), value)
	}
	return messages
}

func itemized(t *testing.T, err error) externalize.BatchError {
	t.Helper()
	errs, ok := errors.AsType[externalize.BatchError](err)
	require.True(t, ok, "got %v", err)
	return errs
}

func TestTheMessagesOfACallShareRequestsAndKeepTheirOwnHeadersAndPartitions(t *testing.T) {
	const n = 500
	r := plainRig(t, 7)
	_, known := r.publisher.Partition(topic, "0")
	require.False(t, known, "it has not seen the topic yet")
	requests := r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1})
	messages := batch(t.Context(), n, "v")
	for i, msg := range messages {
		for h := range i % 40 { // more than the first message makes room for
			msg.Metadata.Set("header-"+strconv.Itoa(h), strings.Repeat(strconv.Itoa(i), h))
		}
	}

	require.NoError(t, r.publisher.Publish(topic, messages...))

	assert.Less(t, requests.Hits(), n)
	records := r.records(topic)
	require.Len(t, records, n)
	for _, record := range records {
		i, err := strconv.Atoi(string(record.Key))
		require.NoError(t, err)
		watermills, err := wkafka.DefaultMarshaler{}.Marshal(topic, messages[i])
		require.NoError(t, err)
		want := map[string]string{}
		for _, header := range watermills.Headers {
			want[string(header.Key)] = string(header.Value)
		}
		delete(want, externalize.MetadataKey)
		require.Equal(t, want, record.Headers)
		partition, known := r.publisher.Partition(topic, string(record.Key))
		require.True(t, known)
		require.EqualValues(t, record.Partition, partition)
	}
}

func TestOnlyTheBadMessagesOfACallFailAndTheOthersArriveOnce(t *testing.T) {
	r := plainRig(t, 1)
	require.NoError(t, r.Fake().CreateTopic("small", 2, map[string]string{"max.message.bytes": "5000"}))
	messages := batch(t.Context(), 100, strings.Repeat("x", 200))
	messages[25].Payload = make([]byte, 6000)
	messages[50].Metadata.Set(wkafka.UUIDHeaderKey, "forged")
	messages[75].Payload = make([]byte, 2<<20)

	errs := itemized(t, r.publisher.Publish("small", messages...))

	require.Len(t, errs, 100)
	for i, err := range errs {
		if i == 25 || i == 50 || i == 75 {
			assert.True(t, isPermanent(err), "message %d: %v", i, err)
		} else {
			require.NoError(t, err)
		}
	}
	assert.ErrorContains(t, errs, "3 of 100 messages failed")
	assert.Len(t, r.records("small"), 97)
}

func TestACallLargerThanTheBrokersLimitIsSplitBeforeItIsRefused(t *testing.T) {
	r := plainRig(t, 1)
	tooLarge := r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1, When: func(request kmsg.Request) bool {
		return len(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) > 1<<20
	}})
	require.NoError(t, r.publisher.Publish(topic, batch(t.Context(), 50, strings.Repeat("x", 100_000))...))
	assert.Len(t, r.records(topic), 50)
	assert.Zero(t, tooLarge.Hits())
}

func TestALaterMessageOfACallNeverPassesARefusedOneOfItsKey(t *testing.T) {
	r := plainRig(t, 1)
	ctx := t.Context()

	errs := itemized(t, r.publisher.Publish(topic,
		newMessage(ctx, "a", "a1"), newMessage(ctx, "a", "a2"), newMessage(ctx, "k", strings.Repeat("x", 2<<20)), newMessage(ctx, "k", "k2")))

	require.NoError(t, errors.Join(errs[:2]...))
	assert.True(t, isPermanent(errs[2]))
	require.ErrorContains(t, errs[3], "not sent")
	assert.False(t, isPermanent(errs[3]))
	assert.Equal(t, []string{"a1", "a2"}, r.values())
}

func TestEachMessageOfACallEndsWithItsOwnContext(t *testing.T) {
	r := plainRig(t, 1)
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	errs := itemized(t, r.publisher.Publish(topic, newMessage(t.Context(), "a", "sent"), newMessage(ended, "b", "unsent")))

	require.NoError(t, errs[0])
	require.ErrorIs(t, errs[1], context.Canceled)
	assert.Equal(t, []string{"sent"}, r.values())
}

func TestAFailingPartitionFailsOnlyItsOwnMessagesOfACall(t *testing.T) {
	r := plainRig(t, 2)
	r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Partitions: []int32{1}, Err: kerr.UnknownServerError, Count: -1})

	errs := itemized(t, r.publisher.Publish(topic, batch(t.Context(), 40, "v")...))

	stored := map[string]bool{}
	for _, record := range r.records(topic) {
		stored[string(record.Key)] = true
	}
	require.NotEmpty(t, stored)
	require.ErrorIs(t, errs, sarama.ErrUnknown)
	for i, err := range errs {
		assert.Equal(t, stored[strconv.Itoa(i)], err == nil, "message %d: %v", i, err)
		assert.False(t, isPermanent(err))
	}
}
