package externalize

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/externalize/internal/record"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// The headers of every record. The publisher's metadata, such as
// "traceparent", joins them.
const (
	HeaderID          = record.HeaderID          // "id": the event's UUID, the same on every attempt
	HeaderEvent       = record.HeaderEvent       // "event-name": such as "billing.InvoiceIssued"
	HeaderVersion     = record.HeaderVersion     // "event-version": the value's version, from "1"
	HeaderContentType = record.HeaderContentType // "content-type": such as "application/json"
)

// MetadataKey is the entry of a Watermill message's metadata that holds the
// record's key: "partition_key". It is absent if there is no key.
const MetadataKey = record.MetadataKey

// inFlight is how many calls of Publish may wait on the broker for one topic.
// A plain Watermill publisher blocks for each message, so this is what fills its batches.
const inFlight = 1000

// Externalizer is the value of the bus's Config.Externalize. Make one with [To].
type Externalizer wiring.Sealed[wiring.Externalizer]

// To forwards annotated and routed events through a Watermill publisher, which
// the bus closes when it stops.
//
// The publisher must be safe for concurrent use, return nil only once the broker
// has the message, and should give up when the message's context ends. Its
// errors count as an outage, unless it marks them with [listener.Permanent].
// If it has a method Validate() error, the bus's Start reports that error.
// Each call has one message, unless the publisher is a [BatchPublisher].
func To(publisher message.Publisher, routes ...AnyRoute) Externalizer {
	f := forwarder{publisher, record.Rules(routes)}
	return Externalizer(wiring.Seal(wiring.Externalizer{Listeners: f.listeners, Close: f.close}))
}

type forwarder struct {
	publisher message.Publisher
	rules     []record.Rule
}

func (f forwarder) listeners(events *catalog.Catalog) ([]*wiring.Listener, []error) {
	send := f.send
	batcher, batches := f.publisher.(BatchPublisher)
	if batches {
		send = f.sendBatch
	}
	listeners, problems := record.Listeners(events, f.rules, send)
	for _, l := range listeners {
		l.External, l.Concurrency = true, inFlight
		if batches {
			l.Groups = wiring.Groups{Size: batchSize, Of: partitionIn(batcher, l.Name)}
		}
	}
	if err := f.validate(); err != nil {
		problems = append(problems, err)
	}
	return listeners, problems
}

func (f forwarder) validate() error {
	switch p := f.publisher.(type) {
	case nil:
		return errors.New("externalize.To got a nil publisher; pass one, such as kafka.Publisher(config)")
	case interface{ Validate() error }:
		return p.Validate()
	default:
		return nil
	}
}

func (f forwarder) send(ctx context.Context, _ bun.IDB, records []*record.Record) error {
	for _, r := range records {
		if err := f.publisher.Publish(r.Topic, newMessage(ctx, r)); err != nil {
			return classify(err)
		}
	}
	return nil
}

func newMessage(ctx context.Context, r *record.Record) *message.Message {
	msg := message.NewMessageWithContext(ctx, r.Headers[HeaderID], r.Value)
	msg.Metadata = r.Headers
	if r.Key != "" {
		msg.Metadata[MetadataKey] = r.Key
	}
	return msg
}

// classify makes a publisher's error an outage, unless it is permanent.
func classify(err error) error {
	if _, permanent := errors.AsType[*dispatch.PermanentError](err); permanent {
		return err
	}
	return listener.Unavailable(err)
}

func (f forwarder) close() error {
	if f.publisher == nil {
		return nil
	}
	return f.publisher.Close()
}
