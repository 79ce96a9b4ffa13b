package modulithtest

import (
	"maps"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/wiring"
)

// Record is an externalized event, as a consumer would get it.
type Record struct {
	Key     string
	Value   []byte
	Headers map[string]string
}

// Records returns what was sent to a topic, once the handlers are at rest. As
// on a broker, only the records of one key have an order.
func (a *App) Records(topic string) []Record {
	a.t.Helper()
	if wiring.Open(a.config.Externalize).Listeners != nil {
		a.t.Fatal("modulithtest: the records went to Config.Externalize; leave that unset, and pass its routes to Routes")
	}
	var topics []string
	for _, l := range a.plan.Listeners {
		if l.Module == wiring.ExternalModule {
			topics = append(topics, l.Name)
		}
	}
	if !slices.Contains(topics, topic) {
		a.t.Fatalf("modulithtest: no annotation or route names topic %q; the topics are %q", topic, topics)
	}
	a.rest()
	a.broker.mu.Lock()
	defer a.broker.mu.Unlock()
	return slices.Clone(a.broker.topics[topic])
}

// broker is a Watermill publisher that keeps what it gets.
type broker struct {
	mu     sync.Mutex
	topics map[string][]Record
}

func (b *broker) Publish(topic string, messages ...*message.Message) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.topics == nil {
		b.topics = map[string][]Record{}
	}
	for _, m := range messages {
		record := Record{Key: m.Metadata[externalize.MetadataKey], Value: slices.Clone(m.Payload), Headers: maps.Clone(m.Metadata)}
		delete(record.Headers, externalize.MetadataKey)
		b.topics[topic] = append(b.topics[topic], record)
	}
	return nil
}

func (*broker) Close() error { return nil }
