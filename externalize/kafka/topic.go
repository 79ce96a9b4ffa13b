package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"github.com/modulith/modulith/listener"
)

// window is how many bytes of one topic are in flight at most. It keeps every
// batch under the brokers' default limit. A job that takes all of it runs alone.
const window = 1_000_000

// topic sends to one topic through a producer of its own. On a shared one, a
// topic in trouble fills the queue that all topics pass through.
type topic struct {
	name   string
	config Config
	life   context.Context // ends when the publisher closes

	partitions partitions

	inFlight *semaphore.Weighted
	// ready is false at first, and after a send has failed or been abandoned.
	// The next send then waits for all earlier ones to end, so it overtakes none.
	ready atomic.Bool

	// Only a job that runs alone writes these.
	producer  *producer
	refusal   error // of the latest attempt to connect
	refusedAt time.Time
}

// send returns when the broker has answered for messages of different keys, or ctx has ended.
// It puts each message's error in errs.
func (t *topic) send(ctx context.Context, messages []*message.Message, errs []error) {
	for len(messages) > 0 {
		n, share := fit(messages)
		err := t.try(ctx, messages[:n], share)
		if err != nil {
			t.sortOut(ctx, messages[:n], share, err, errs)
		}
		messages, errs = messages[n:], errs[n:]
	}
}

// fit returns how many of the first messages go together, and their share of the window.
func fit(messages []*message.Message) (n int, share int64) {
	for _, msg := range messages {
		more := share + size(msg)
		if more > window && n > 0 {
			break
		}
		n, share = n+1, more
	}
	return n, min(share, window)
}

func (t *topic) try(ctx context.Context, messages []*message.Message, share int64) error {
	if err := t.prepare(ctx); err != nil {
		return err
	}
	return t.run(ctx, share, func() error { return t.produce(messages) })
}

// sortOut puts in errs what becomes of each message of a try that failed.
func (t *topic) sortOut(ctx context.Context, messages []*message.Message, share int64, err error, errs []error) {
	var again sync.WaitGroup
	for i, msg := range messages {
		if errs[i] = errorAt(err, i); blamesRecord(errs[i]) {
			own := share
			if len(messages) > 1 {
				own = min(size(msg), window-1) // it was not alone
			}
			again.Go(func() { errs[i] = t.insist(ctx, msg, own, errs[i]) })
		}
	}
	again.Wait()
}

// insist follows the refusal of a message that had a share of the window.
//
// A broker refuses a whole batch for one bad record, or for their total size.
// So a refused record goes again in ever smaller company, and is to blame only
// if it is refused alone.
func (t *topic) insist(ctx context.Context, msg *message.Message, share int64, err error) error {
	for blamesRecord(err) {
		if share == window {
			return listener.Permanent(fmt.Errorf("the record of %d bytes is refused: %w", len(msg.Payload), err))
		}
		share = min(4*share, window)
		err = t.try(ctx, []*message.Message{msg}, share)
	}
	return err
}

// run does a job within its share of the window. When ctx ends it returns, but
// the job keeps its share until it is over, because sarama can't recall a record.
func (t *topic) run(ctx context.Context, share int64, job func() error) error {
	if err := t.inFlight.Acquire(ctx, share); err != nil {
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		defer t.inFlight.Release(share)
		if t.life.Err() != nil {
			done <- ErrClosed
			return
		}
		done <- job()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		t.ready.Store(false)
		return context.Cause(ctx)
	}
}

func (t *topic) produce(messages []*message.Message) error {
	if t.producer == nil { // a reconnection failed while this send was queued
		return t.refusal
	}
	err := t.producer.send(t.name, messages)
	for i := 0; err != nil && i < len(messages); i++ {
		if own := errorAt(err, i); own != nil && !blamesRecord(own) {
			t.producer.failed.Store(true)
			t.ready.Store(false)
		}
	}
	return err
}

// prepare makes the topic ready. Sends that wait together share one attempt.
func (t *topic) prepare(ctx context.Context) error {
	if t.ready.Load() {
		return nil
	}
	asked := time.Now()
	return t.run(ctx, window, func() error {
		if t.refusedAt.After(asked) {
			return t.refusal
		}
		if err := t.reconnect(); err != nil {
			t.refusal, t.refusedAt = err, time.Now()
			return err
		}
		t.ready.Store(true)
		return nil
	})
}

// reconnect replaces a producer that has failed, whose circuit breakers would
// refuse for 10 seconds after the broker is back. It keeps one whose connection
// has stalled: a broker rejects the late request only if the records that
// passed it came from the same producer.
func (t *topic) reconnect() (err error) {
	if p := t.producer; p != nil {
		if failed := p.failed.Swap(false); !failed || p.dialer.stalled.Load() {
			return nil
		}
		_ = p.close() // it could only repeat what the failed sends have reported
	}
	t.producer, err = connect(t.life, t.config, t.name, &t.partitions)
	return err
}

// close waits for the jobs, which the end of the topic's life has cut short.
func (t *topic) close() error {
	if err := t.inFlight.Acquire(context.Background(), window); err != nil {
		return err
	}
	defer t.inFlight.Release(window)
	if t.producer == nil {
		return nil
	}
	return t.producer.close()
}

func blamesRecord(err error) bool {
	if err == nil {
		return false
	}
	_, pastOwnLimit := errors.AsType[sarama.ConfigurationError](err)
	return pastOwnLimit ||
		errors.Is(err, sarama.ErrMessageSizeTooLarge) ||
		errors.Is(err, sarama.ErrMessageSetSizeTooLarge) ||
		errors.Is(err, sarama.ErrInvalidRecord)
}

// size is an upper bound of the message's bytes in a batch.
func size(msg *message.Message) int64 {
	const perRecord, perHeader = 64, 10
	n := perRecord + len(msg.UUID) + len(msg.Payload)
	for name, value := range msg.Metadata {
		n += perHeader + len(name) + len(value)
	}
	return int64(n)
}
