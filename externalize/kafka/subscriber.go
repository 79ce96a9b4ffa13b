package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/internal/catalog"
)

const (
	// rejoinTime is how long a group waits for its members in a rebalance.
	rejoinTime = 15 * time.Second
	// leaveTime is how long a member that stops may take to commit its offsets and leave.
	leaveTime = 2 * time.Second
	// redelivery is the pause before a nacked message comes again.
	redelivery = 100 * time.Millisecond
)

// Subscriber returns a Watermill subscriber in a consumer group. Give each
// application its own group, and all of its instances the same.
//
// A new group starts at the oldest offset. It reads only committed records,
// each partition's in order, and moves past one only once it is acknowledged.
// It connects in the background, and waits for a cluster that is down or a
// topic that is missing. It is an inbox.BatchSubscriber.
//
// A message's metadata holds the record's headers, its key under
// [externalize.MetadataKey], "kafka_partition" and "kafka_offset". Unless a
// Watermill publisher gave it a UUID, it gets one that is the same on every delivery.
func Subscriber(config Config, group string) message.Subscriber {
	life, end := context.WithCancel(context.Background())
	return &subscriber{config: config, group: strings.TrimSpace(group), life: life, end: end}
}

type subscriber struct {
	config Config
	group  string
	life   context.Context
	end    context.CancelFunc

	mu      sync.Mutex // orders running.Add before Close's Wait
	running sync.WaitGroup
}

type batchHandler = func(context.Context, []*message.Message) error

// begin checks a subscription, and counts it until done is called. Its context also ends at Close.
func (s *subscriber) begin(ctx context.Context, topic string) (_ context.Context, done func(), err error) {
	if err := s.config.validate(); err != nil {
		return nil, nil, err
	} else if s.group == "" {
		return nil, nil, fmt.Errorf("%w: the consumer group is empty; name it after the application", ErrConfig)
	} else if err := catalog.CheckTopic(topic); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		cancel()
		return ctx, cancel, nil
	}
	s.running.Add(1)
	release := context.AfterFunc(s.life, cancel)
	return ctx, func() { release(); cancel(); s.running.Done() }, nil
}

// Subscribe hands over each partition's records one at a time. It logs outages to [slog.Default].
func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	ctx, done, err := s.begin(ctx, topic)
	if err != nil {
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		defer done()
		defer close(out)
		s.consume(ctx, topic, claims{1, func(ctx context.Context, one []*message.Message) error {
			for !offer(ctx, out, one[0].Copy()) {
				if !sleep(ctx, redelivery) {
					return ctx.Err()
				}
			}
			return nil
		}}, func(err error) { slog.Warn("modulith: can't consume, and keeps trying", "error", err) })
	}()
	return out, nil
}

// offer reports whether msg was acknowledged.
func offer(ctx context.Context, out chan<- *message.Message, msg *message.Message) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	msg.SetContext(ctx)
	select {
	case out <- msg:
	case <-ctx.Done():
		return false
	}
	select {
	case <-msg.Acked():
		return true
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return false
}

// ConsumeBatches implements inbox.BatchSubscriber.
func (s *subscriber) ConsumeBatches(ctx context.Context, topic string, handle batchHandler, report func(error)) error {
	ctx, done, err := s.begin(ctx, topic)
	if err != nil {
		return err
	}
	defer done()
	s.consume(ctx, topic, claims{batchRecords, handle}, report)
	return nil
}

// consume stays in the group until ctx ends. watermill-kafka's subscriber can't serve here: it
// fails while the cluster is down, rejoins without a pause, and holds one record of a partition at a time.
func (s *subscriber) consume(ctx context.Context, topic string, handler claims, report func(error)) {
	explain := func(err error) {
		if ctx.Err() == nil {
			report(fmt.Errorf("consume Kafka topic %q in group %q: %w", topic, s.group, err))
		}
	}
	for ctx.Err() == nil {
		explain(s.join(ctx, topic, handler, explain))
		sleep(ctx, time.Second)
	}
}

// join is one client's time in the group. It returns why that ended.
func (s *subscriber) join(ctx context.Context, topic string, handler claims, report func(error)) error {
	connected, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	defer context.AfterFunc(ctx, func() { sleep(connected, leaveTime); cut() })()

	settings := s.config.sarama()
	settings.Net.Proxy.Enable, settings.Net.Proxy.Dialer = true, &dialer{ctx: connected, timeout: s.config.timeout()}
	settings.Net.ReadTimeout += rejoinTime // the answer to a join comes only once all members have joined
	settings.Metadata.Full, settings.Metadata.AllowAutoTopicCreation = false, false
	settings.ChannelBufferSize = readAhead
	settings.Consumer.Offsets.Initial = sarama.OffsetOldest
	settings.Consumer.IsolationLevel = sarama.ReadCommitted
	settings.Consumer.Return.Errors = true
	settings.Consumer.Group.Rebalance.Timeout = rejoinTime
	settings.Consumer.Group.Heartbeat.Interval = time.Second // members hear of a rebalance by it
	group, err := sarama.NewConsumerGroup(s.config.addresses(), s.group, settings)
	if err != nil {
		return err
	}
	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer group.Close() // if it fails to leave, the group drops it after its session's timeout
	reporter.Go(func() {
		for err := range group.Errors() {
			report(err)
		}
	})
	for {
		if err := group.Consume(ctx, []string{topic}, handler); err != nil {
			return err
		} else if !sleep(ctx, redelivery) {
			return ctx.Err()
		}
	}
}

// Close ends every subscription, and waits for them.
func (s *subscriber) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
