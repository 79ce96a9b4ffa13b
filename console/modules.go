package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/registry"
)

// A moduleMap is a diagram of all modules, and one for the events of each. Taken
// apart like this, it stays readable however many listeners there are.
type moduleMap struct {
	Whole   diagram
	Matrix  matrix // shown instead of Whole if that is dense
	Modules []module
}

type module struct {
	Name    string
	Diagram diagram
}

func (c *console) modules(ctx context.Context, p *page) error {
	listeners, err := c.registry.Stats(ctx)
	if err != nil {
		return err
	}
	currentName, err := search.LoadEvents(ctx, c.store)
	if err != nil {
		return err
	}
	listeners = slices.DeleteFunc(listeners, func(l registry.ListenerStats) bool { return moduleOf(l.Listener) == wiring.AlarmModule })
	stuck := map[string]int{}
	for _, l := range listeners {
		stuck[moduleOf(l.Listener)] += l.Failed + l.Dead
	}
	var between []arrow
	within := map[string][]arrow{}
	for _, l := range listeners {
		target, owner := listenerNodes(l, stuck)
		for _, event := range l.Events {
			if current := cmp.Or(currentName[event], event); current != event && slices.Contains(l.Events, current) {
				continue // a former name
			}
			name := moduleOf(event)
			between = append(between, arrow{node{Name: name, Kind: "module", Link: "#module-" + name}, owner})
			within[name] = append(within[name], arrow{node{Name: event, Kind: "event", Link: link("archive", "event", event)}, target})
		}
	}
	m := moduleMap{Whole: newDiagram(between), Matrix: newMatrix(between)}
	for _, name := range slices.Sorted(maps.Keys(within)) {
		m.Modules = append(m.Modules, module{name, newDiagram(within[name])})
	}
	p.Data = m
	return nil
}

// listenerNodes returns a listener as it is drawn among listeners, and among modules.
func listenerNodes(l registry.ListenerStats, stuck map[string]int) (itself, owner node) {
	itself = node{Name: l.Listener, Kind: "listener", Link: link("publications", "listener", l.Listener), Stuck: l.Failed + l.Dead}
	if topic, ok := strings.CutPrefix(l.Listener, wiring.ExternalModule+"."); ok {
		itself.Name, itself.Kind = topic, "topic"
		return itself, itself
	}
	name := moduleOf(l.Listener)
	return itself, node{Name: name, Kind: "module", Stuck: stuck[name]}
}

func moduleOf(name string) string {
	module, _, _ := strings.Cut(name, ".")
	return module
}
