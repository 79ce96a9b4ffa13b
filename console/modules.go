package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/registry"
)

// A moduleMap is a diagram of all modules, and one for the events of each. Taken
// apart like this, it stays readable however many listeners there are.
type moduleMap struct {
	Whole   diagram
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
	var between []arrow
	within := map[string][]arrow{}
	for _, l := range listeners {
		target, owner := listenerNodes(l)
		for _, event := range l.Events {
			event = cmp.Or(currentName[event], event)
			name := moduleOf(event)
			between = append(between, arrow{node{Name: name, Kind: "module", Link: "#module-" + name}, owner})
			within[name] = append(within[name], arrow{node{Name: event, Kind: "event", Link: link("archive", "event", event)}, target})
		}
	}
	m := moduleMap{Whole: newDiagram(between)}
	for _, name := range slices.Sorted(maps.Keys(within)) {
		m.Modules = append(m.Modules, module{name, newDiagram(within[name])})
	}
	p.Data = m
	return nil
}

// listenerNodes returns a listener as it is drawn among listeners, and among modules.
func listenerNodes(l registry.ListenerStats) (itself, owner node) {
	itself = node{Name: l.Listener, Kind: "listener", Link: link("publications", "listener", l.Listener), Stuck: l.Failed + l.Dead}
	if topic, ok := strings.CutPrefix(l.Listener, "externalize."); ok {
		itself.Name, itself.Kind = topic, "topic"
		return itself, node{Name: topic, Kind: "topic", Link: itself.Link}
	}
	return itself, node{Name: moduleOf(l.Listener), Kind: "module"}
}

func moduleOf(name string) string {
	module, _, _ := strings.Cut(name, ".")
	return module
}
