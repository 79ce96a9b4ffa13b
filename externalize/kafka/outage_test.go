package kafka_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

func TestTheFirstSendAfterAnOutageSucceeds(t *testing.T) {
	r := plainRig(t, 1)
	for _, value := range []string{"down at the start", "down later"} {
		require.NoError(t, r.Down())
		for _, err := range together(1000, func(i int) error { return r.send(strconv.Itoa(i), "unsent") }) {
			require.Error(t, err)
			require.NotErrorIs(t, err, context.DeadlineExceeded, "a refused connection needs no timeout")
			require.False(t, isPermanent(err))
		}
		require.NoError(t, r.Up())
		require.NoError(t, r.send("k", value))
	}
	assert.Equal(t, []string{"down at the start", "down later"}, r.values())
}

func TestEachKeyKeepsItsOrderThroughRestartsAndErrors(t *testing.T) {
	const keys, perKey = 50, 30
	r := plainRig(t, 3)
	produce := []kmsg.Key{kmsg.Produce}
	faults := map[int]func(){
		3:  func() { r.Fake().Fault(kfake.Fault{Keys: produce, Err: kerr.NotLeaderForPartition, Count: 3}) },
		8:  func() { r.Fake().Fault(kfake.Fault{Keys: produce, Err: kerr.RequestTimedOut, Count: 8}) },
		13: func() { r.Fake().Fault(kfake.Fault{Keys: produce, Count: 2}) },
		18: func() { assert.NoError(t, errors.Join(r.Down(), r.Up())) },
	}
	var want []string
	for n := range perKey {
		want = append(want, strconv.Itoa(n))
	}

	together(keys, func(key int) error {
		for n, value := range want {
			if key == 0 && faults[n] != nil {
				faults[n]()
			}
			r.insist(strconv.Itoa(key), value)
		}
		return nil
	})

	got := map[string][]string{}
	for _, record := range r.records(topic) {
		got[string(record.Key)] = append(got[string(record.Key)], string(record.Value))
	}
	require.Len(t, got, keys)
	for key, values := range got {
		assert.Equal(t, want, slices.Compact(values), "key %s", key)
	}
}

func TestAMissingTopicFailsAloneAndWorksOnceCreated(t *testing.T) {
	r := plainRig(t, 1)
	toMissing := func(int) error { return r.publisher.Publish("missing", newMessage(t.Context(), "k", "v")) }

	for i, err := range together(600, func(i int) error {
		if i%2 == 0 {
			return r.send("k", "v")
		}
		return toMissing(i)
	}) {
		if i%2 == 0 {
			require.NoError(t, err)
			continue
		}
		require.ErrorIs(t, err, sarama.ErrUnknownTopicOrPartition)
		require.False(t, isPermanent(err))
	}

	require.NoError(t, r.CreateTopic(t.Context(), "missing", 1))
	assert.NoError(t, toMissing(0))
}

// abandon leaves the broker holding a record whose sender has given up.
func (r *rig) abandon(value string) (release func()) {
	r.insist("k", "first")
	held, release := r.holdNextProduce()
	ctx, cancel := context.WithCancel(r.t.Context())
	go func() { <-held; cancel() }()
	require.ErrorIs(r.t, r.publisher.Publish(topic, newMessage(ctx, "k", value)), context.Canceled)
	return release
}

func TestASendWaitsForAnAbandonedOneOfItsOwnTopicOnly(t *testing.T) {
	r := plainRig(t, 1)
	require.NoError(t, r.CreateTopic(t.Context(), "other", 1))
	release := r.abandon("abandoned")

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, r.publisher.Publish(topic, newMessage(ctx, "k", "never queued")), context.DeadlineExceeded)
	require.NoError(t, r.publisher.Publish("other", newMessage(t.Context(), "k", "v")))
	release()
	require.NoError(t, r.send("k", "next"))

	assert.Equal(t, []string{"first", "abandoned", "next"}, r.values())
}

func TestARequestThatArrivesAfterItsTimeoutDoesNotLandBehindLaterRecords(t *testing.T) {
	r := newRig(t, 1, kafka.Config{Timeout: time.Second}, broker.Options{})
	r.insist("k", "first")
	_, release := r.holdNextProduce()
	r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}}) // fails sarama's own retry for good

	err := r.send("k", "placed")
	require.ErrorContains(t, err, "no acknowledgement within 1s")
	require.False(t, isPermanent(err))
	r.insist("k", "placed")
	r.insist("k", "cancelled")
	release()
	r.insist("k", "last")

	assert.Equal(t, []string{"first", "placed", "cancelled", "last"}, slices.Compact(r.values()))
}

func TestCloseDoesNotWaitForASilentBroker(t *testing.T) {
	for name, key := range map[string]kmsg.Key{"while connecting": kmsg.Metadata, "while sending": kmsg.Produce} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, kafka.Config{Timeout: time.Hour}, broker.Options{})
			swallowed := make(chan struct{})
			r.Fake().ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				close(swallowed)
				return nil, nil, true
			})
			closed := make(chan error, 1)
			go func() { <-swallowed; closed <- r.publisher.Close() }()

			for _, err := range together(500, func(i int) error { return r.send(strconv.Itoa(i), "v") }) {
				require.Error(t, err)
				require.False(t, isPermanent(err))
			}
			require.NoError(t, <-closed)
			assert.ErrorIs(t, r.send("k", "v"), kafka.ErrClosed)
		})
	}
}

func TestARefusedProducerIDIsReportedAndLeaksNoClient(t *testing.T) {
	r := plainRig(t, 1)
	refusal := r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
	require.ErrorIs(t, r.send("k", "v"), sarama.ErrClusterAuthorizationFailed)
	refusal.Remove()
	assert.NoError(t, r.send("k", "v"))
}
