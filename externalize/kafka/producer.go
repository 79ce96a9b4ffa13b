package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/externalize"
)

// maxRecordBytes is far past what brokers are set to take, so that the topic's
// own limit decides, and below their limit for one request.
const maxRecordBytes = 64 << 20

// producer is one idempotent Kafka producer, with connections of its own.
type producer struct {
	publisher  *wkafka.Publisher
	sarama     sarama.SyncProducer // the publisher's
	partitions *partitions
	dialer     *dialer
	cut        context.CancelFunc
	failed     atomic.Bool // a send has failed for a reason other than its record
}

// connect returns a producer whose connections end with ctx.
func connect(ctx context.Context, config Config, topic string, partitions *partitions) (*producer, error) {
	ctx, cut := context.WithCancel(ctx)
	p := &producer{dialer: &dialer{ctx: ctx, timeout: config.timeout()}, cut: cut, partitions: partitions}
	err := probe(config.addresses(), p.settings(config), topic)
	if err == nil {
		p.publisher, err = wkafka.NewPublisher(wkafka.PublisherConfig{
			Brokers:               config.addresses(),
			Marshaler:             marshaler{},
			OverwriteSaramaConfig: p.settings(config),
			Tracer:                tap{producer: p},
		}, nil)
	}
	if err != nil {
		cut()
		return nil, err
	}
	return p, nil
}

func (p *producer) settings(config Config) *sarama.Config {
	s := config.sarama()
	s.Net.Proxy.Enable, s.Net.Proxy.Dialer = true, p.dialer
	s.Net.MaxOpenRequests = 1 // sarama's condition for idempotence
	s.Producer.Idempotent = true
	s.Producer.RequiredAcks = sarama.WaitForAll
	s.Producer.Timeout = (config.timeout() / 3).Truncate(time.Millisecond) + time.Millisecond
	s.Producer.Partitioner = p.partitions.partitioner
	s.Producer.MaxMessageBytes = maxRecordBytes
	s.Producer.Return.Successes = true
	s.Producer.Retry.Max = 5
	s.Producer.Retry.BackoffFunc = p.backoff
	s.Producer.Transaction.Retry.BackoffFunc = p.backoff
	s.Producer.Transaction.Retry.Max = 3
	s.Metadata.Retry.BackoffFunc = p.backoff
	s.Metadata.Retry.Max = 2
	return s
}

// backoff is zero once the producer has failed or is closing. sarama sleeps
// for each record that it gives up, which adds up to minutes for a full queue.
func (p *producer) backoff(int, int) time.Duration {
	if p.failed.Load() || p.dialer.ctx.Err() != nil {
		return 0
	}
	return 100 * time.Millisecond
}

// probe checks that a producer can start and that its topic exists. sarama
// leaks a client for each producer that fails to start, and hides a missing
// topic behind a circuit breaker.
func probe(addresses []string, settings *sarama.Config, topic string) error {
	settings.Metadata.Full = false
	client, err := sarama.NewClient(addresses, settings)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.Partitions(topic); err != nil {
		return err
	}
	response, err := client.InitProducerID()
	if err == nil && !errors.Is(response.Err, sarama.ErrNoError) {
		return response.Err
	}
	return err
}

// close must not run beside a send: Watermill's publisher panics.
func (p *producer) close() error {
	defer p.cut()
	return p.publisher.Close()
}

// send returns when the broker has answered for every message. For several, its error is a BatchError.
func (p *producer) send(topic string, messages []*message.Message) error {
	if len(messages) == 1 {
		return p.publisher.Publish(topic, messages[0])
	}
	errs := make(externalize.BatchError, len(messages))
	records := make([]*sarama.ProducerMessage, 0, len(messages))
	sheet := newSheet(topic, messages)
	for i, msg := range messages {
		record, err := sheet.add(msg)
		if errs[i] = err; err == nil {
			record.Metadata = &errs[i]
			records = append(records, record)
		}
	}
	err := p.sarama.SendMessages(records)
	failures, itemized := errors.AsType[sarama.ProducerErrors](err)
	if err != nil && !itemized {
		return err
	}
	for _, failure := range failures {
		*failure.Msg.Metadata.(*error) = failure.Err //nolint:forcetypeassert // set above
	}
	return batchError(errs)
}

// tap learns the sarama producer of Watermill's publisher, which offers no other way to
// it, and by itself waits for each message's answer before it sends the next.
type tap struct {
	wkafka.SaramaTracer // a publisher calls only WrapSyncProducer
	producer            *producer
}

func (t tap) WrapSyncProducer(_ *sarama.Config, p sarama.SyncProducer) sarama.SyncProducer {
	t.producer.sarama = p
	return p
}
