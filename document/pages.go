package document

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// A page is Markdown under construction.
type page struct{ strings.Builder }

func newPage(title, diagram string) *page {
	p := &page{}
	fmt.Fprintf(p, "<!-- %s -->\n\n# %s\n\n```mermaid\n%s```\n", generated, title, diagram)
	return p
}

// table adds a section, unless it has no rows.
func (p *page) table(heading string, columns []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(p, "\n## %s\n\n", heading)
	for _, row := range append([][]string{columns, slices.Repeat([]string{"---"}, len(columns))}, rows...) {
		fmt.Fprintf(p, "| %s |\n", strings.Join(row, " | "))
	}
}

func (m *model) overview() string {
	p := newPage("Modules", m.diagram(""))
	p.WriteString("\nModules are square, events rounded, schedules six-sided and topics cylinders. An arrow bears its listener's name, and is dotted if it has a condition.\n")
	p.table("Pages", []string{"Module", "Events", "Listens to"}, each(m.Modules, func(module string) []string {
		var sources []string
		for _, l := range m.listenersOf(module) {
			sources = append(sources, each(l.Events, func(e *catalog.Event) string { return e.Module })...)
		}
		slices.Sort(sources)
		return []string{link(module, pagesFolder+"/"+module), list(each(m.eventsOf(module), shortName), code), list(slices.Compact(sources), code)}
	}))
	p.table("Topics", []string{"Topic", "Events"}, each(m.topics, func(t topic) []string {
		return []string{code(t.Name), list(t.Events, func(e *catalog.Event) string { return link(e.Name, pagesFolder+"/"+e.Module) })}
	}))
	if m.topics != nil {
		fmt.Fprintf(p, "\n[%s](%[1]s) describes their records.\n", asyncAPIFile)
	}
	return p.String()
}

func (m *model) modulePage(module string) string {
	p := newPage("Module "+code(module), m.diagram(module))
	eventLink := func(e *catalog.Event) string { return link(e.Name, e.Module) }
	p.table("Events", []string{"Event", "Version", "Go type", "Listeners", "Topics"}, each(m.eventsOf(module), func(e *catalog.Event) []string {
		return []string{
			code(e.Name) + formerly(e.Formerly), strconv.Itoa(e.Version), code(e.Type.String()),
			list(taking(e, m.listeners), func(l *wiring.Listener) string { return link(l.ID(), l.Module) }),
			list(taking(e, m.topics), func(t topic) string { return code(t.Name) }),
		}
	}))
	p.table("Listeners", []string{"Listener", "Events", "Delivery"}, each(m.listenersOf(module), func(l *wiring.Listener) []string {
		return []string{code(l.ID()) + formerly(l.Formerly), list(l.Events, eventLink), delivery(l)}
	}))
	p.table("Schedules", []string{"Schedule", "When", "Event", "Ticks caught up"}, each(m.schedulesOf(module), func(s wiring.Schedule) []string {
		return []string{code(s.ID()), code(s.Spec), eventLink(s.Event), strconv.Itoa(s.CatchUp)}
	}))
	return p.String()
}

func delivery(l *wiring.Listener) string {
	text := "at least once"
	if l.Transactional {
		text = "exactly once, in a transaction"
	}
	if l.Batch > 0 {
		text += fmt.Sprintf(", in batches of up to %d", l.Batch)
	}
	if l.Unordered {
		text += ", unordered"
	}
	if l.Conditions != nil {
		text += ", on a condition"
	}
	return text
}

func formerly(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " (formerly " + list(names, code) + ")"
}

func code(text string) string { return "`" + strings.ReplaceAll(text, "|", `\|`) + "`" }

func link(text, page string) string { return "[" + code(text) + "](" + page + ".md)" }

func list[T any](items []T, text func(T) string) string { return strings.Join(each(items, text), ", ") }

func each[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
