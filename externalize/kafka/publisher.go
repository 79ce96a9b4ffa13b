package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"
)

// ErrClosed is the error of a send after Close.
var ErrClosed = errors.New("the publisher is closed")

// Publisher returns a Watermill publisher that is safe for concurrent use. It
// connects at its first send, so an application starts while Kafka is down.
//
// Publish returns nil once all in-sync replicas have the record. It gives up
// when the message's context ends or Config.Timeout has passed, and the record
// may then arrive all the same. Don't change a message after publishing it.
//
// Close fails the sends that are under way, and waits for no broker.
func Publisher(config Config) message.Publisher {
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

// Publish sends the messages one after the other, and stops at the first failure.
func (p *publisher) Publish(name string, messages ...*message.Message) error {
	t, err := p.topic(name)
	for i := 0; err == nil && i < len(messages); i++ {
		ctx, cancel := context.WithTimeoutCause(messages[i].Context(), p.config.timeout(), p.timedOut)
		err = t.send(ctx, messages[i])
		cancel()
	}
	if err != nil {
		return fmt.Errorf("send to Kafka topic %q: %w", name, err)
	}
	return nil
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
