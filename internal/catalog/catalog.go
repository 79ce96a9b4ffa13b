// Package catalog knows what an event type is: its stored name, version, key
// and topic, and how a value becomes a payload and comes back. It never touches
// the database. A Catalog and its events are safe for concurrent use.
package catalog

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Catalog holds every event type that a program declares.
type Catalog struct {
	events []*Event
	byName map[string]*Event
	byType map[reflect.Type]*Event
}

// New builds the catalog and reports every wiring mistake. A faulty declaration
// is still listed where possible, so that its listeners don't report it again.
func New(declared []Declared) (*Catalog, []error) {
	c := &Catalog{byName: map[string]*Event{}, byType: map[reflect.Type]*Event{}}
	var mistakes []error
	for _, d := range declared {
		event, faults := d.build()
		if event != nil {
			faults = append(faults, c.add(event)...)
		}
		for _, fault := range faults {
			mistakes = append(mistakes, fmt.Errorf("event %q: %w", d.fullName(), fault))
		}
	}
	slices.SortStableFunc(c.events, func(a, b *Event) int { return strings.Compare(a.Name, b.Name) })

	// Former names come last, so that they never shadow a current one.
	for _, event := range c.events {
		for _, former := range event.Formerly {
			if owner := c.byName[former]; owner != nil {
				mistakes = append(mistakes, fmt.Errorf("event %q: the former name %q already stands for event %q; remove it from Formerly",
					event.Name, former, owner.Name))
				continue
			}
			c.byName[former] = event
		}
	}
	return c, mistakes
}

func (c *Catalog) add(event *Event) []error {
	if twin := c.byType[event.Type]; twin != nil {
		return []error{fmt.Errorf("type %s is already declared as %q; declare it once, and keep an old name with Formerly", event.Type, twin.Name)}
	}
	c.byType[event.Type] = event
	c.events = append(c.events, event)
	if twin := c.byName[event.Name]; twin != nil {
		return []error{fmt.Errorf("the name is declared for both %s and %s; give each type its own", twin.Type, event.Type)}
	}
	c.byName[event.Name] = event
	return nil
}

// All returns the events, sorted by name.
func (c *Catalog) All() []*Event { return slices.Clone(c.events) }

// Named returns the event with this current or former name, or nil.
func (c *Catalog) Named(name string) *Event { return c.byName[name] }

// Of returns the event that value, a T or a *T, is an instance of.
// Its errors wrap [ErrUndeclared].
func (c *Catalog) Of(value any) (*Event, error) {
	if value == nil {
		return nil, fmt.Errorf("%w: got nil; pass an event value", ErrUndeclared)
	}
	v := reflect.ValueOf(value)
	event := c.byType[pointee(v.Type())]
	switch {
	case event == nil && v.Kind() == reflect.Slice:
		return nil, fmt.Errorf("%w: got the slice %T; pass each event as an argument of its own, or spread a []any", ErrUndeclared, value)
	case event == nil:
		return nil, fmt.Errorf("%w: %T; call Declare with modules.Event[%s] in the module that owns it", ErrUndeclared, value, pointee(v.Type()))
	case v.Kind() == reflect.Pointer && v.IsNil():
		return nil, fmt.Errorf("%w: got a nil %T; pass an event value", ErrUndeclared, value)
	}
	return event, nil
}

// Matching returns, sorted by name, the events that a handler of t receives.
// t is T, *T, or an interface that T or *T implements.
func (c *Catalog) Matching(t reflect.Type) []*Event {
	var matches []*Event
	for _, event := range c.events {
		if event.Type == pointee(t) || t.Kind() == reflect.Interface && reflect.PointerTo(event.Type).Implements(t) {
			matches = append(matches, event)
		}
	}
	return matches
}

// pointee returns T for both T and *T.
func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
