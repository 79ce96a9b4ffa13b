package document

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// Diagram returns a Mermaid flowchart of the modules, events, schedules and
// topics. A line joins an event to the module that declares it. An arrow takes it
// to a topic, or to a module under a listener's name, and is dotted if it has a condition.
//
// Like every function here, it returns a [modulith.WiringError] for wiring that could not start.
func Diagram(bus *modulith.Bus) (string, error) {
	m, err := read(bus, nil)
	if err != nil {
		return "", err
	}
	return m.diagram(""), nil
}

// diagram draws what begins or ends in one module, or with "" everything. Modules are nodes,
// not boxes around their parts: Mermaid tangles the arrows of boxes that listen to each other.
func (m *model) diagram(focus string) string {
	inFocus := func(modules ...string) bool { return focus == "" || slices.Contains(modules, focus) }
	var lines []string
	drawn := map[string]bool{}
	draw := func(kind, name, shape, text string) string {
		id := node(kind, name)
		if !drawn[id] {
			drawn[id], lines = true, append(lines, id+fmt.Sprintf(shape, label(text)))
		}
		return id
	}
	module := func(name string) string { return draw("m", name, "[%s]:::module", name) }
	join := func(parts ...string) { lines = append(lines, strings.Join(parts, " ")) }
	event := func(e *catalog.Event) string { return draw("e", e.Name, "([%s])", shortName(e)) }

	for _, s := range m.Schedules { // first, because Mermaid starts its layout from the first node
		if inFocus(s.Module, s.Event.Module) {
			join(draw("s", s.ID(), "{{%s}}", s.ID()), "-->", event(s.Event))
		}
	}
	for _, e := range m.Catalog.All() {
		listeners := where(taking(e, m.listeners), func(l *wiring.Listener) bool { return inFocus(e.Module, l.Module) })
		if inFocus(e.Module) || len(listeners) > 0 {
			join(module(e.Module), "---", event(e))
		}
		for _, l := range listeners {
			join(event(e), arrow(l)+"|"+label(l.Name)+"|", module(l.Module))
		}
		for _, t := range taking(e, m.topics) {
			if inFocus(e.Module) {
				join(event(e), arrow(t), draw("t", t.Name, "[(%s)]", t.Name))
			}
		}
	}
	for _, name := range m.Modules {
		if inFocus(name) {
			module(name) // even if nothing leads to it
		}
	}
	join("classDef module stroke-width:3px,font-weight:bold")
	return "flowchart TB\n  " + strings.Join(lines, "\n  ") + "\n"
}

func arrow(l *wiring.Listener) string {
	if l.Conditions != nil {
		return "-.->"
	}
	return "-->"
}

func shortName(e *catalog.Event) string { return strings.TrimPrefix(e.Name, e.Module+".") }

var notPlain = regexp.MustCompile(`[^A-Za-z0-9.]`)

// node returns an id that depends on the name alone, so that a new node changes no other line.
// Different names get different ids.
func node(kind, name string) string {
	name = notPlain.ReplaceAllStringFunc(name, func(s string) string { return fmt.Sprintf("_%x_", s) })
	return kind + "_" + strings.ReplaceAll(name, ".", "__")
}

var emphasis = regexp.MustCompile(`\b_+|_+\b`)

// label quotes a name. Of a name's characters, Mermaid takes for markup only underscores at the edge of a word.
func label(name string) string {
	return `"` + emphasis.ReplaceAllStringFunc(name, func(s string) string { return strings.Repeat("#95;", len(s)) }) + `"`
}
