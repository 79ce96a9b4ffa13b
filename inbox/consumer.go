package inbox

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/uptrace/bun"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/modules"
)

const (
	// connections is how many of the pool's connections one consumer uses, however many partitions it has.
	connections = 4
	// attemptTimeout ends a transaction whose connection has gone silent.
	attemptTimeout = 30 * time.Second
)

// An instance that freezes while it holds ids would stop the partition's next owner, so the server ends its session.
const beginSQL = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`

// Consumer takes one topic into a module. It is safe for concurrent use, and
// any number of instances may run it.
type Consumer struct {
	settings settings
	app      *wiring.App
	topic    string
	ledger   *Ledger
	targets  map[string]target // by event name; set before the ledger has started

	connections         *semaphore.Weighted
	failures            atomic.Int64 // in a row
	outages, rejections rate.Sometimes
}

// New returns the consumer "module.topic", with at least one [Event]. Call it
// before the bus's Start, which reports mistakes.
func New(m *modules.Module, topic string, options ...Option) *Consumer {
	var s settings
	for _, option := range options {
		option(&s)
	}
	c := &Consumer{
		settings: s, app: wiring.Open(*m).App, topic: strings.TrimSpace(topic), connections: semaphore.NewWeighted(connections),
		outages: rate.Sometimes{Interval: 10 * time.Second}, rejections: rate.Sometimes{Interval: 10 * time.Second},
	}
	c.ledger = newLedger(m, topic, s.retention, c)
	return c
}

// Handle is a Watermill handler for a router of your own. It returns nil once
// the message is published, known as a duplicate, ignored, or kept as rejected.
//
// An error means that the message must come again. Handle pauses before it
// returns one, longer with each in a row, so that an outage is no hot loop.
func (c *Consumer) Handle(msg *message.Message) error {
	return c.handle(msg.Context(), []*message.Message{msg})
}

func (c *Consumer) handle(ctx context.Context, messages []*message.Message) error {
	err := c.ledger.ready()
	if err == nil {
		err = c.take(ctx, messages)
	}
	if err != nil {
		c.pause(ctx, err)
	} else {
		c.failures.Store(0)
	}
	return c.ledger.explain(err)
}

// take publishes or rejects messages, in their order and in one transaction.
func (c *Consumer) take(ctx context.Context, messages []*message.Message) error {
	arrivals := make([]arrival, len(messages))
	for i, msg := range messages {
		arrivals[i] = c.read(msg)
	}
	return c.transact(ctx, func(ctx context.Context, tx bun.Tx) error {
		for _, a := range arrivals {
			if a.reason != nil {
				if err := c.reject(ctx, tx, a); err != nil {
					return err
				}
			}
		}
		return c.publish(ctx, tx, arrivals)
	})
}

func (c *Consumer) transact(ctx context.Context, do func(context.Context, bun.Tx) error) error {
	if err := c.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.connections.Release(1)
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return c.app.Store.DB.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := tx.Tx.ExecContext(ctx, beginSQL); err != nil {
			return err
		}
		return do(ctx, tx)
	})
}

// publish records the events whose ids are new. The claim waits for any transaction that holds
// one of them, so the rows of two owners of a partition still get their ids in the partition's order.
func (c *Consumer) publish(ctx context.Context, tx bun.Tx, arrivals []arrival) error {
	ids := make([]string, 0, len(arrivals))
	for _, a := range arrivals {
		if a.event != nil {
			ids = append(ids, a.id.String())
		}
	}
	claimed, err := c.ledger.claim(ctx, tx.Tx, ids)
	if err != nil || len(claimed) == 0 {
		return err
	}
	fresh := make(map[uuid.UUID]bool, len(claimed))
	for _, id := range claimed {
		fresh[id] = true
	}
	events := make([]*wiring.Received, 0, len(claimed))
	for _, a := range arrivals {
		if a.event != nil && fresh[a.id] {
			events, fresh[a.id] = append(events, a.event), false
		}
	}
	return c.app.PublishReceived(ctx, tx, events)
}

// pause waits after a failure: 50 ms at first, and twice as long each time, up to 3.2 s.
func (c *Consumer) pause(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	c.report(cause)
	select {
	case <-time.After(25 * time.Millisecond << min(c.failures.Add(1), 7)):
	case <-ctx.Done():
	}
}

func (c *Consumer) report(cause error) {
	c.outages.Do(func() {
		c.app.Logger.Warn("modulith: the inbox can't take records, and keeps trying", "consumer", c.ledger.consumer, "error", cause)
	})
}
