package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"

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
