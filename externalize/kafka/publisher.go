package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"github.com/modulith/modulith/externalize"
)

// ErrClosed is the error of a send after Close.
var ErrClosed = errors.New("the publisher is closed")

var errNotSent = errors.New("not sent, because an earlier message of the call failed")

// Publisher returns a Watermill publisher that is safe for concurrent use. It
// connects at its first send, so an application starts while Kafka is down.
//
// Publish returns nil once all in-sync replicas have the record. It gives up
// when the message's context ends or Config.Timeout has passed, and the record
// may then arrive all the same. Don't change a message after publishing it.
//
// The messages of one call go together, up to the first that repeats a key or
// whose context ends apart. That one waits for them, and if any has failed, no
// later one is sent. An [externalize.BatchError] then says which have arrived.
//
// Close fails the sends that are under way, and waits for no broker.
func Publisher(config Config) externalize.BatchPublisher {
	life, end := context.WithCancel(context.Background())
	return &publisher{
		config:   config,
		invalid:  config.validate(),
		timedOut: fmt.Errorf("no acknowledgement within %v: %w", config.timeout(), context.DeadlineExceeded),
		life:     life,
		end:      end,
		topics:   map[string]*topic{},
	}
}

type publisher struct {
	config            Config
	invalid, timedOut error
	life              context.Context
	end               context.CancelFunc

	mu     sync.Mutex
	topics map[string]*topic
}

// Validate reports the mistakes in the configuration, for the bus's Start.
func (p *publisher) Validate() error { return p.invalid }

// Partition implements [externalize.BatchPublisher].
func (p *publisher) Partition(name, key string) (partition int, known bool) {
	t, err := p.topic(name)
	if err != nil {
		return 0, false
	}
	return t.partitions.of(key)
}

// Publish sends the messages in waves, and stops after a wave with a failure.
func (p *publisher) Publish(name string, messages ...*message.Message) error {
	explain := func(err error) error { return fmt.Errorf("send to Kafka topic %q: %w", name, err) }
	t, err := p.topic(name)
	if err != nil {
		return explain(err)
	}
	messages = slices.Clone(messages) // a send that is abandoned outlives this call
	errs := make(externalize.BatchError, len(messages))
	sent := 0
	for failed := false; sent < len(messages) && !failed; {
		end := sent + wave(messages[sent:])
		ctx, cancel := context.WithTimeoutCause(messages[sent].Context(), p.config.timeout(), p.timedOut)
		t.send(ctx, messages[sent:end], errs[sent:end])
		cancel()
		failed, sent = batchError(errs[sent:end]) != nil, end
	}
	for i, err := range errs {
		if i >= sent {
			errs[i] = explain(errNotSent)
		} else if err != nil {
			errs[i] = explain(err)
		}
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return batchError(errs)
}

// wave returns how many of the first messages may be in flight together: those that end
// with one context, and have no key twice. A later record could pass one that is refused.
func wave(messages []*message.Message) int {
	if len(messages) == 1 {
		return 1
	}
	done, keys := messages[0].Context().Done(), make(map[string]struct{}, len(messages))
	for i, msg := range messages {
		before, key := len(keys), msg.Metadata.Get(externalize.MetadataKey)
		if keys[key] = struct{}{}; len(keys) == before && key != "" || msg.Context().Done() != done {
			return i
		}
	}
	return len(messages)
}

// batchError is nil unless a message has failed.
func batchError(errs externalize.BatchError) error {
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return errs
	}
	return nil
}

// errorAt returns what the error of a send means for its message i.
func errorAt(err error, i int) error {
	if each, ok := errors.AsType[externalize.BatchError](err); ok {
		return each[i]
	}
	return err
}

func (p *publisher) topic(name string) (*topic, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return nil, ErrClosed
	}
	if p.invalid != nil {
		return nil, p.invalid
	}
	if p.topics[name] == nil {
		p.topics[name] = &topic{name: name, config: p.config, life: p.life, inFlight: semaphore.NewWeighted(window)}
	}
	return p.topics[name], nil
}

func (p *publisher) Close() error {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, t := range p.topics {
		errs = append(errs, t.close())
	}
	clear(p.topics)
	return errors.Join(errs...)
}
