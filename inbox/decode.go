package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
)

const maxMetadata = 64 << 10

// A target is the local event that records of one name become. Its zero value drops them.
type target struct {
	event *catalog.Event
	skip  []int // the listener that would send it back to the topic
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

// prepare sets the targets, once the subscriptions are stored.
func (c *Consumer) prepare(ctx context.Context) error {
	c.targets, _ = c.resolve(c.app.Plan()) // Start has reported the mistakes
	for name, t := range c.targets {
		if t.event == nil {
			continue
		}
		forwarder, err := c.app.Store.Subscriber(ctx, c.app.Store.DB.DB, wiring.ExternalModule+"."+c.topic, t.event.Name)
		if err != nil {
			return err
		} else if forwarder != 0 {
			c.targets[name] = target{t.event, []int{forwarder}}
		}
	}
	return nil
}

// An arrival is a record, read. It has an entry to publish, a reason to be rejected, or neither.
type arrival struct {
	*message.Message
	id     uuid.UUID
	entry  *store.Entry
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
		a.entry, a.reason = c.entry(msg, h, t)
	}
	return a
}

// entry returns the record as the local event, in its current version.
func (c *Consumer) entry(msg *message.Message, h headers, t target) (*store.Entry, error) {
	// The producer's optional fields are not known, so the local type's stand in for them.
	value, err := t.event.Decode(msg.Payload, h.version, t.event.Optional)
	if err != nil {
		return nil, err
	}
	key, payload, err := t.event.Encode(value)
	if err != nil {
		return nil, err
	}
	key = catalog.FitKey(cmp.Or(key, msg.Metadata[externalize.MetadataKey]))
	carried := propagation.MapCarrier{}
	c.app.Propagator.Inject(c.app.Propagator.Extract(context.Background(), propagation.MapCarrier(unfold(msg.Metadata))), carried)
	delete(carried, store.OptionalFields)
	metadata := store.EncodeMetadata(carried)
	if len(payload) > c.app.MaxPayload {
		return nil, fmt.Errorf("%w: it takes %d bytes, and Config.MaxPayload is %d; raise the limit", wiring.ErrTooLarge, len(payload), c.app.MaxPayload)
	} else if len(metadata) > maxMetadata {
		return nil, fmt.Errorf("%w: the propagator's metadata takes %d bytes, and the limit is %d", wiring.ErrTooLarge, len(metadata), maxMetadata)
	}
	return &store.Entry{
		EventID: h.id, Event: t.event.Name, Version: t.event.Version, Key: key, Payload: payload,
		Metadata: store.WithOptionalFields(metadata, t.event.Optional), Skip: t.skip,
	}, nil
}
