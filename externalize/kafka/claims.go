package kafka

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/IBM/sarama"
	watermill "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/modulith/modulith/externalize"
)

const (
	batchRecords, batchBytes = 1000, 1 << 20
	// readAhead is how many records of a partition sarama queues. It counts no bytes, so gather does the rest.
	readAhead = 8
)

// claims hands the records of the partitions that a member is given to a handler.
type claims struct {
	limit  int
	handle batchHandler
}

func (claims) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claims) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim never waits for a batch to fill: it takes what arrived while the last was handled.
func (c claims) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	var gatherer sync.WaitGroup
	defer gatherer.Wait()
	ctx, cancel := context.WithCancel(session.Context())
	defer cancel()
	batches := make(chan batch)
	gatherer.Go(func() { c.gather(ctx, claim.Messages(), batches) })
	for b := range batches {
		if ctx.Err() != nil {
			return nil
		}
		if err := c.handle(ctx, b.messages); ctx.Err() != nil && err != nil {
			return nil // a rebalance, after which the batch comes again
		} else if err != nil {
			return err
		}
		// sarama marks only forwards and resets only backwards. After a log was cut back, the group's
		// offset lies past its end, and would skip records once the log has grown that far again.
		session.MarkOffset(claim.Topic(), claim.Partition(), b.next, "")
		session.ResetOffset(claim.Topic(), claim.Partition(), b.next, "")
	}
	return nil
}

type batch struct {
	messages []*message.Message
	size     int
	next     int64 // the offset after it
}

// gather fills one batch at a time, and offers it as soon as it has a record.
func (c claims) gather(ctx context.Context, records <-chan *sarama.ConsumerMessage, batches chan<- batch) {
	defer close(batches)
	for b := (batch{}); records != nil || b.messages != nil; {
		in, out := records, batches
		if len(b.messages) == c.limit || b.size >= batchBytes {
			in = nil
		} else if b.messages == nil || len(records) > 0 {
			out = nil
		}
		select {
		case r, open := <-in:
			if !open {
				records = nil
				continue
			}
			b = batch{append(b.messages, messageOf(r)), b.size + recordSize(r), r.Offset + 1}
		case out <- b:
			b = batch{}
		case <-ctx.Done():
			return
		}
	}
}

func recordSize(r *sarama.ConsumerMessage) int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

func messageOf(r *sarama.ConsumerMessage) *message.Message {
	msg, _ := watermill.DefaultMarshaler{}.Unmarshal(r) // it never fails
	delete(msg.Metadata, externalize.MetadataKey)
	if len(r.Key) > 0 {
		msg.Metadata.Set(externalize.MetadataKey, string(r.Key))
	}
	msg.Metadata.Set("kafka_partition", strconv.Itoa(int(r.Partition)))
	msg.Metadata.Set("kafka_offset", strconv.FormatInt(r.Offset, 10))
	if msg.UUID == "" {
		// A topic that is made anew, or cut back, uses its offsets again. Time and content tell those records apart.
		place := fmt.Appendf(nil, "kafka:%s/%d/%d/%d/%q/%s", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value)
		msg.UUID = uuid.NewSHA1(uuid.NameSpaceURL, place).String()
	}
	return msg
}
