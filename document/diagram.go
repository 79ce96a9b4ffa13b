package document

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/catalog"
)

// Diagram returns a Mermaid flowchart of the modules, with their events,
// listeners and schedules, and of the topics. A dotted arrow has a condition.
//
// Like every function here, it returns a [modulith.WiringError] for wiring that could not start.
func Diagram(bus *modulith.Bus) (string, error) {
	m, err := read(bus, nil)
	if err != nil {
		return "", err
	}
	return m.diagram(""), nil
}

// diagram draws the arrows that begin or end in one module, or with "" all of them.
func (m *model) diagram(focus string) string {
	var arrows []string
	linked := map[string]bool{}
	link := func(from, to string, conditional bool, modules ...string) {
		if focus == "" || slices.Contains(modules, focus) {
			arrow := " --> "
			if conditional {
				arrow = " -.-> "
			}
			linked[from], linked[to] = true, true
			arrows = append(arrows, "  "+from+arrow+to+"\n")
		}
	}
	for _, s := range m.Schedules {
		link(node("s", s.ID()), node("e", s.Event.Name), false, s.Module, s.Event.Module)
	}
	for _, e := range m.Catalog.All() {
		for _, l := range taking(e, m.listeners) {
			link(node("e", e.Name), node("l", l.ID()), l.Conditions != nil, e.Module, l.Module)
		}
		for _, t := range taking(e, m.topics) {
			link(node("e", e.Name), node("t", t.Name), t.Conditions != nil, e.Module)
		}
	}

	chart := []string{"flowchart LR\n"}
	for _, module := range m.Modules {
		whole := focus == "" || focus == module
		var nodes []string
		draw := func(id, shape, text string) {
			if whole || linked[id] {
				nodes = append(nodes, "    "+id+fmt.Sprintf(shape, label(text))+"\n")
			}
		}
		for _, l := range m.listenersOf(module) {
			draw(node("l", l.ID()), "[%s]", l.Name)
		}
		for _, s := range m.schedulesOf(module) {
			draw(node("s", s.ID()), "{{%s}}", s.Name)
		}
		for _, e := range m.eventsOf(module) {
			draw(node("e", e.Name), "([%s])", shortName(e))
		}
		if whole || nodes != nil {
			chart = append(chart, "  subgraph "+node("m", module)+"["+label(module)+"]\n", strings.Join(nodes, ""), "  end\n")
		}
	}
	for _, t := range m.topics {
		if id := node("t", t.Name); linked[id] {
			chart = append(chart, "  "+id+"[("+label(t.Name)+")]\n")
		}
	}
	return strings.Join(append(chart, arrows...), "")
}

func shortName(e *catalog.Event) string { return strings.TrimPrefix(e.Name, e.Module+".") }

var notPlain = regexp.MustCompile(`[^A-Za-z0-9.]`)

// node returns an id that depends on the name alone, so that a new node changes no other line.
// Different names get different ids.
func node(kind, name string) string {
	name = notPlain.ReplaceAllStringFunc(name, func(s string) string { return fmt.Sprintf("_%x_", s) })
	return kind + "_" + strings.ReplaceAll(name, ".", "__")
}

// label quotes a name. Of a name's characters, Mermaid takes only the underscore for markup.
func label(name string) string { return `"` + strings.ReplaceAll(name, "_", "#95;") + `"` }
