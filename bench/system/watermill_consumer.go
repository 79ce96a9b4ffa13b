package system

import (
	"context"
	"errors"
	"sync"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// watermillConsumer is one listener, and its subscriber's offsets adapter.
//
// A subscriber hands out one message at a time, and stores the offset after a
// batch. So the consumer only begins a message's work, and finishes all of it
// before the offset moves. That keeps delivery at least once.
type watermillConsumer struct {
	wsql.DefaultPostgreSQLOffsetsAdapter

	work       Work
	listener   int
	tally      *tally
	producer   *kgo.Client
	subscriber *wsql.Subscriber
	loop       errgroup.Group

	mu      sync.Mutex
	stopped bool
	running errgroup.Group
	sent    *kgo.FirstErrPromise
	tx      wsql.Tx
	batch   []Order
}

func (c *watermillConsumer) start(ctx context.Context) error {
	messages, err := c.subscriber.Subscribe(ctx, Topic)
	if err != nil {
		return err
	}
	c.loop.Go(func() error {
		for m := range messages {
			if err := c.receive(ctx, m); err != nil {
				return err
			}
		}
		return nil
	})
	return nil
}

func (c *watermillConsumer) receive(ctx context.Context, m *message.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	var order Order
	if err := json.Unmarshal(m.Payload, &order); err != nil {
		return err
	}
	c.tx, _ = wsql.TxFromContext(m.Context())
	switch c.work {
	case Sleep:
		c.running.Go(func() error { time.Sleep(Nap); return nil })
	case InsertTx:
		if _, err := c.tx.ExecContext(ctx, insertEntry, order.ID, order.AmountCents); err != nil {
			return err
		}
	case InsertBatch:
		c.batch = append(c.batch, order)
	case Kafka:
		if c.sent == nil {
			c.sent = kgo.AbortingFirstErrPromise(c.producer)
		}
		c.producer.Produce(ctx, &kgo.Record{Key: []byte(order.Customer), Value: m.Payload}, c.sent.Promise())
	default:
	}
	c.tally.add(c.listener, order)
	m.Ack()
	return nil
}

// AckMessageQuery finishes the batch's work. An error rolls the batch back.
func (c *watermillConsumer) AckMessageQuery(params wsql.AckMessageQueryParams) (wsql.Query, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx := context.Background()
	err := c.running.Wait()
	if c.sent != nil {
		err = errors.Join(c.producer.Flush(ctx), c.sent.Err())
	}
	if len(c.batch) > 0 {
		ids, amounts := entries(c.batch)
		_, err = c.tx.ExecContext(ctx, insertEntries, ids, amounts)
	}
	c.sent, c.batch = nil, c.batch[:0]
	if err != nil {
		return wsql.Query{}, err
	}
	return c.DefaultPostgreSQLOffsetsAdapter.AckMessageQuery(params)
}

func (c *watermillConsumer) stop() error {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	return errors.Join(c.subscriber.Close(), c.loop.Wait())
}
