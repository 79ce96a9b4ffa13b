package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// A target is the local event that records of one name become. Its zero value drops them.
type target struct {
	event     *catalog.Event
	forwarder int // the listener that would send it back to the topic, or 0
}

// resolve finds the consumer's events among the declared ones.
func (c *Consumer) resolve(plan *wiring.Plan) (targets map[string]target, problems []error) {
	s, targets := c.settings, map[string]target{}
	add := func(t target, names []string) {
		for _, name := range names {
			if _, taken := targets[name]; taken {
				problems = append(problems, fmt.Errorf("the event name %q is given twice; keep it in one Event or Ignore", name))
			}
			targets[name] = t
		}
	}
	add(target{}, s.ignored)
	for _, a := range s.accepted {
		matches := plan.Catalog.Matching(a.typ)
		if len(matches) == 0 || a.typ.Kind() == reflect.Interface {
			problems = append(problems, fmt.Errorf("%s is not a declared event; call Declare for it in the module that receives it", a.typ))
			continue
		}
		t := target{event: matches[0]}
		if a.names == nil {
			a.names = append([]string{t.event.Name}, t.event.Formerly...)
		}
		add(t, a.names)
		if _, taken := targets[""]; !taken && len(s.accepted) == 1 {
			targets[""] = t
		}
	}
	if len(s.accepted) == 0 {
		problems = append(problems, errors.New("it takes no event; pass inbox.Event[T]() for each that the topic carries"))
	}
	return targets, problems
}

// join tells a plan what the consumer receives, and returns the consumer's mistakes.
func (c *Consumer) join(plan *wiring.Plan) []error {
	targets, problems := c.resolve(plan)
	for _, t := range targets {
		if t.event != nil && t.event.Topic == c.topic {
			plan.Received[t.event] = true
		}
	}
	for _, l := range plan.Listeners {
		if l.ID() == c.forwarderID() {
			c.dropEchoes(l, targets)
		}
	}
	return problems
}

// prepare sets the targets, once the subscriptions are stored.
func (c *Consumer) prepare(ctx context.Context) error {
	c.targets, _ = c.resolve(c.app.Plan()) // Start has reported the mistakes
	for name, t := range c.targets {
		if t.event == nil {
			continue
		}
		forwarder, err := c.app.Store.Subscriber(ctx, c.app.Store.DB.DB, c.forwarderID(), t.event.Name)
		if err != nil {
			return err
		}
		c.targets[name] = target{t.event, forwarder}
	}
	return nil
}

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
