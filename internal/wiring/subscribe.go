package wiring

import (
	"context"
	"fmt"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
)

// Subscribe stores the plan's subscriptions. From then on the app can publish,
// and takes no more events or listeners.
func (a *App) Subscribe(ctx context.Context, plan *Plan) ([]dispatch.Listener, error) {
	var problems []error
	plan.refused = map[*catalog.Event]error{}
	for _, event := range plan.unforwarded { // another build may forward it
		id, err := a.Store.Subscriber(ctx, a.Store.DB.DB, ExternalModule+"."+event.Topic, event.Name)
		switch {
		case err != nil:
			return nil, err
		case id == 0 && plan.Received[event]:
			plan.refused[event] = fmt.Errorf("%w: %w", ErrNotSubscribed, notForwarded(event))
		case id == 0:
			problems = append(problems, notForwarded(event))
		}
	}
	if problems != nil {
		return nil, &Error{problems}
	}
	ids, err := a.Store.Subscribe(ctx, plan.subscriptions(), plan.renames())
	if err != nil {
		return nil, fmt.Errorf("storing subscriptions: %w", err)
	}
	var listeners []dispatch.Listener
	named := map[int]*Listener{}
	plan.atPublish = map[*catalog.Event][]*subscriber{}
	for i, l := range plan.Listeners {
		if ids[i] == 0 {
			problems = append(problems, fmt.Errorf("listener %q: it is running beside a listener that it was formerly called; stop the instances that run the former, then start this build", l.ID()))
		} else if other := named[ids[i]]; other != nil {
			problems = append(problems, fmt.Errorf("listeners %q and %q: an earlier Formerly made them one listener; give the new one another name", other.ID(), l.ID()))
		}
		named[ids[i]] = l
		s := &subscriber{Listener: l, id: ids[i], app: a, events: map[string]*catalog.Event{}}
		s.telemetry = a.Telemetry.Listener(l.ID(), l.Batch > 0)
		for _, event := range l.Events {
			for _, name := range storedNames(event) {
				s.events[name] = event
			}
			if l.Conditions != nil || l.Key != nil || l.Inline {
				plan.atPublish[event] = append(plan.atPublish[event], s)
			}
		}
		listeners = append(listeners, s.dispatched())
	}
	if problems != nil {
		return nil, &Error{problems}
	}
	a.plan.Store(plan)
	return listeners, nil
}

// Withdraw makes the app as it was before Subscribe, when Start fails after it. The subscriptions stay stored.
func (a *App) Withdraw() { a.plan.Store(nil) }

func (p *Plan) subscriptions() []store.Subscription {
	subscriptions := make([]store.Subscription, len(p.Listeners))
	for i, l := range p.Listeners {
		subscriptions[i] = store.Subscription{Name: l.ID(), Formerly: l.formerIDs(), Unordered: l.Unordered}
		for _, event := range l.Events {
			subscriptions[i].Events = append(subscriptions[i].Events, event.Name)
		}
	}
	return subscriptions
}

func (p *Plan) renames() (renames []store.Rename) {
	for _, event := range p.Catalog.All() {
		for _, former := range event.Formerly {
			renames = append(renames, store.Rename{Former: former, Name: event.Name})
		}
	}
	return renames
}
