package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/wiring"
)

// Send takes records outside, in order. db is nil unless its listener is transactional or inline.
type Send func(ctx context.Context, db bun.IDB, records []*Record) error

// Rules returns the rule of each route. That of a nil route is zero, which Listeners reports.
func Rules[Route interface{ Rule() Rule }](routes []Route) []Rule {
	rules := make([]Rule, len(routes))
	for i, route := range routes {
		if any(route) != nil {
			rules[i] = route.Rule()
		}
	}
	return rules
}

// Listeners returns a listener for each topic that an annotation or a rule
// names, which hands that topic's records to send. It reports every mistake in the rules.
func Listeners(events *catalog.Catalog, rules []Rule, send Send) (listeners []*wiring.Listener, problems []error) {
	all := topics{}
	for _, rule := range rules {
		for _, problem := range all.route(events, rule) {
			problems = append(problems, fmt.Errorf("the route for %v: %w", rule.Type, problem))
		}
	}
	for _, event := range events.All() {
		if event.Topic != "" && all[event.Topic][event] == nil {
			all.add(event, Rule{Topic: event.Topic})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		listeners = append(listeners, all[name].listener(name, send))
	}
	return listeners, problems
}

// topic holds the one rule of each event that goes to it.
type topic map[*catalog.Event]*Rule

type topics map[string]topic

func (all topics) add(event *catalog.Event, rule Rule) {
	if all[rule.Topic] == nil {
		all[rule.Topic] = topic{}
	}
	all[rule.Topic][event] = &rule
}

func (all topics) route(events *catalog.Catalog, rule Rule) (problems []error) {
	if rule.Type == nil {
		return []error{errors.New("it is nil; pass an externalize.Route")}
	}
	if rule.Codec == nil {
		rule.Codec = catalog.JSON()
	} else if rule.Map == nil {
		problems = append(problems, errors.New("its Codec encodes only what Map returns; add a Map, or declare the event with modules.Codec"))
	}
	matches := events.Matching(rule.Type)
	if len(matches) == 0 && rule.Type.Kind() == reflect.Interface {
		return append(problems, errors.New("no declared event implements it; call Declare for one that does"))
	} else if len(matches) == 0 {
		return append(problems, errors.New("the event is not declared; call Declare in the module that publishes it"))
	}
	for _, event := range matches {
		own := rule
		own.Topic = cmp.Or(strings.TrimSpace(rule.Topic), event.Topic)
		switch err := catalog.CheckTopic(own.Topic); {
		case own.Topic == "":
			problems = append(problems, fmt.Errorf("event %s has no externalize tag; set the route's Topic", event.Name))
		case err != nil:
			return append(problems, err)
		case all[own.Topic][event] != nil:
			problems = append(problems, fmt.Errorf("another route takes event %s to topic %q too, and both records would have one id; keep one route", event.Name, own.Topic))
		default:
			all.add(event, own)
		}
	}
	return problems
}

func (t topic) listener(name string, send Send) *wiring.Listener {
	l := wiring.NewListener(name)
	l.Raw = true
	l.Mapping = func(e *catalog.Event) wiring.Mapping {
		return wiring.Mapping{Map: t[e].Map, Codec: t[e].Codec, Headers: t[e].Headers}
	}
	l.Events = slices.SortedFunc(maps.Keys(t), func(a, b *catalog.Event) int { return strings.Compare(a.Name, b.Name) })
	l.Handle = func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) error {
		return t.forward(ctx, db, deliveries, send, l.Groups.Of != nil)
	}
	for _, rule := range t { // without these two, Publish runs none of the listener's code
		if rule.When != nil {
			l.Conditions = []wiring.Condition{{Holds: t.selects}}
		}
		if rule.Key != nil {
			l.Key = t.orderKey
		}
	}
	return l
}

// forward sends the deliveries' records. An event that can't become one fails the call or, if apart, only itself.
func (t topic) forward(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery, send Send, apart bool) error {
	records := make([]*Record, 0, len(deliveries))
	failed := dispatch.RowErrors{}
	for i := range deliveries {
		switch record, err := t[deliveries[i].Type].build(&deliveries[i]); {
		case err != nil && !apart:
			return err
		case err != nil:
			failed[deliveries[i].PublicationID] = err
		case record != nil:
			records = append(records, record)
		}
	}
	err := send(ctx, db, records)
	if len(failed) == 0 {
		return err
	}
	for _, record := range records {
		if err := dispatch.ErrorOf(err, record.From.PublicationID); err != nil {
			failed[record.From.PublicationID] = err
		}
	}
	return failed
}

func (t topic) selects(event *catalog.Event, pointer any) bool {
	return t[event].When == nil || t[event].When(pointer)
}

// orderKey makes a route's key the one that orders its rows. A key that
// PostgreSQL can't index is ordered by its hash, and still sent as it is.
func (t topic) orderKey(event *catalog.Event, pointer any) (key string, replaced bool) {
	if t[event].Key == nil {
		return "", false
	}
	return catalog.FitKey(t[event].Key(pointer)), true
}
