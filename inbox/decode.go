package inbox

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/wiring"
)

// An arrival is a record, read. It has an event to publish, a reason to be rejected, or neither.
type arrival struct {
	*message.Message
	id     uuid.UUID
	event  *wiring.Received
	reason error
}

func (c *Consumer) read(msg *message.Message) arrival {
	h, err := parseHeaders(c.ledger.consumer, msg.Metadata, msg.UUID)
	a := arrival{Message: msg, id: h.id}
	switch t, known := c.targets[h.event]; {
	case known && t.event == nil:
	case err != nil:
		a.reason = err
	case !known && h.event == "":
		a.reason = fmt.Errorf(`it has no %s header; name the type of such records with inbox.Event[T]("")`, externalize.HeaderEvent)
	case !known:
		a.reason = fmt.Errorf("the consumer does not take event %.200q; pass that name to inbox.Event or inbox.Ignore", h.event)
	case h.id == uuid.Nil:
		a.reason = fmt.Errorf("%w, so a duplicate could not be told; send an %q header, or use kafka.Subscriber, which derives one", ErrNoID, externalize.HeaderID)
	default:
		a.event, a.reason = c.decode(msg, h, t)
	}
	return a
}

// decode returns the record as the local event, in its current version.
func (c *Consumer) decode(msg *message.Message, h headers, t target) (*wiring.Received, error) {
	// The producer's optional fields are not known, so the local type's stand in for them.
	value, err := t.event.Decode(msg.Payload, h.version, t.event.Optional)
	if err != nil {
		return nil, err
	}
	event, err := c.app.Receive(h.id, t.event, value, msg.Metadata[externalize.MetadataKey], unfold(msg.Metadata))
	if err == nil {
		event.Except = t.forwarder
	}
	return event, err
}
