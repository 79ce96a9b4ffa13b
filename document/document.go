package document

import (
	"slices"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// Option adds what the wiring can't tell.
type Option struct{ apply func(*model) }

// API sets the title and version of the AsyncAPI document. The defaults are "Events" and "1.0.0".
func API(title, version string) Option {
	return Option{func(m *model) { m.title, m.version = title, version }}
}

// Samples gives events to call a route's Map and Headers with, in place of a
// zero event. That is needed if they can't take a zero one, or if Map returns
// several types.
func Samples(events ...any) Option {
	return Option{func(m *model) { m.samples = append(m.samples, events...) }}
}

// A model is the part of a bus's wiring that its users wrote. Every list is sorted.
type model struct {
	*wiring.Plan
	listeners []*wiring.Listener
	topics    []topic

	title, version string
	samples        []any
}

type topic = *wiring.Listener

func read(bus *modulith.Bus, options []Option) (*model, error) {
	plan, problems := wiring.Of(bus).Check()
	if problems != nil {
		return nil, &modulith.WiringError{Problems: problems}
	}
	m := &model{Plan: plan, title: "Events", version: "1.0.0"}
	for _, option := range options {
		option.apply(m)
	}
	for _, l := range plan.Listeners {
		switch {
		case l.Module == wiring.ExternalModule:
			m.topics = append(m.topics, l)
		case l.Module != wiring.AlarmModule || l.Name != wiring.AlarmListener:
			m.listeners = append(m.listeners, l)
		}
	}
	return m, nil
}

func (m *model) eventsOf(module string) []*catalog.Event {
	return where(m.Catalog.All(), func(e *catalog.Event) bool { return e.Module == module })
}

func (m *model) listenersOf(module string) []*wiring.Listener {
	return where(m.listeners, func(l *wiring.Listener) bool { return l.Module == module })
}

func (m *model) schedulesOf(module string) []wiring.Schedule {
	return where(m.Schedules, func(s wiring.Schedule) bool { return s.Module == module })
}

// taking returns the listeners, or topics, that take an event.
func taking(event *catalog.Event, all []*wiring.Listener) []*wiring.Listener {
	return where(all, func(l *wiring.Listener) bool { return slices.Contains(l.Events, event) })
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
