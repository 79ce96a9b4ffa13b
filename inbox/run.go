package inbox

import (
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// BatchSubscriber is a subscriber that can hand over many messages at once, so
// that they share a transaction. kafka.Subscriber returns one.
type BatchSubscriber interface {
	// ConsumeBatches calls handle with each partition's messages in order, and acknowledges
	// them if it returns nil. It tells report of outages and outlasts them. It returns nil
	// when ctx ends or the subscriber closes, and an error for what no retry can mend.
	ConsumeBatches(ctx context.Context, topic string, handle func(context.Context, []*message.Message) error, report func(error)) error
}

// Run waits for the bus's Start, then consumes the topic until ctx ends or the
// subscriber is closed, and returns nil. It outlasts outages of the database and
// the broker. Its only error, which it logs too, is a mistake in the subscriber's settings.
func (c *Consumer) Run(ctx context.Context, subscriber message.Subscriber) (err error) {
	select {
	case <-c.ledger.started:
	case <-ctx.Done():
		return nil
	}
	switch s := subscriber.(type) {
	case nil:
		err = errors.New("the subscriber is nil; pass one, such as kafka.Subscriber(config, group)")
	case BatchSubscriber:
		err = s.ConsumeBatches(ctx, c.topic, c.insist, c.report)
	default:
		c.consumeSingly(ctx, s)
	}
	if err != nil {
		c.app.Logger.Error("modulith: the inbox can't run", "consumer", c.ledger.consumer, "error", err)
	}
	return c.ledger.explain(err)
}

// insist takes messages however long that takes, unless ctx ends.
func (c *Consumer) insist(ctx context.Context, messages []*message.Message) error {
	for c.handle(ctx, messages) != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// consumeSingly relies on Watermill's contract for the order: a subscriber holds
// back a partition's next message until the last is acknowledged.
func (c *Consumer) consumeSingly(ctx context.Context, subscriber message.Subscriber) {
	messages, err := subscriber.Subscribe(ctx, c.topic)
	for ; err != nil; messages, err = subscriber.Subscribe(ctx, c.topic) {
		if c.pause(ctx, err); ctx.Err() != nil {
			return
		}
	}
	var workers sync.WaitGroup
	for range connections {
		workers.Go(func() {
			for msg := range messages {
				if c.insist(msg.Context(), []*message.Message{msg}) == nil {
					msg.Ack()
				} else {
					msg.Nack()
				}
			}
		})
	}
	workers.Wait()
}
