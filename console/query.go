package console

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/modulith/modulith/registry"
)

// link returns the relative address of a view, with pairs of a name and a value.
func link(view string, pairs ...any) string {
	return address(url.Values{"view": {view}}, pairs...)
}

// address sets pairs in a query and returns it as a link. An empty value removes its name.
func address(query url.Values, pairs ...any) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
	return "?" + query.Encode()
}

// With returns the address of this page with some values changed, from the start of its list.
func (p *page) With(pairs ...any) string {
	query := url.Values{}
	maps.Copy(query, p.Query)
	return address(query, append([]any{"after", "", "done", "", "count", ""}, pairs...)...)
}

// Here returns the address of this page.
func (p *page) Here() string { return p.With("after", p.Query.Get("after")) }

// A field is one input of the filter form.
type field struct{ Name, Label, Example, Value string }

// Fields returns the inputs of the view's filter form.
func (p *page) Fields() []field {
	return slices.DeleteFunc(p.allFields(), func(f field) bool { return f.Value == "" && !slices.Contains(p.fields, f.Name) })
}

// Chosen returns the fields that the filter sets.
func (p *page) Chosen() []field {
	return slices.DeleteFunc(p.allFields(), func(f field) bool { return strings.TrimSpace(f.Value) == "" })
}

// HasForm reports whether the view has a filter form.
func (p *page) HasForm() bool { return p.fields != nil }

func (p *page) allFields() []field {
	fields := []field{
		{Name: "listener", Label: "Listener"},
		{Name: "event", Label: "Event"},
		{Name: "key", Label: "Key"},
		{Name: "state", Label: "State", Example: "e.g. dead"},
		{Name: "older_than", Label: "Older than", Example: "e.g. 90m, a date"},
		{Name: "id", Label: "Ids"},
		{Name: "event_id", Label: "Event id"},
		{Name: "consumer", Label: "Consumer", Example: "module.topic"},
	}
	for i := range fields {
		fields[i].Value = p.value(fields[i].Name)
	}
	return fields
}

func (p *page) value(name string) string {
	if takesMany(name) {
		return strings.Join(p.Query[name], " ")
	}
	return p.Query.Get(name)
}

// checkNames refuses an address with a part that the filter would pass over, and so match too much.
func (p *page) checkNames() error {
	for name, values := range p.Query {
		isField := slices.ContainsFunc(p.allFields(), func(f field) bool { return f.Name == name && name != "consumer" })
		switch {
		case !isField && name != "view" && name != "action" && name != "back":
			return fmt.Errorf("%w: %.40q is no part of a filter", registry.ErrBadFilter, name)
		case len(values) > 1 && !takesMany(name):
			return fmt.Errorf("%w: %s is given more than once", registry.ErrBadFilter, name)
		}
	}
	return nil
}

func takesMany(name string) bool { return name == "state" || name == "id" }

func (p *page) filter() (registry.Filter, error) {
	return registry.ParseFilter(registry.FilterText{
		Listener:  p.value("listener"),
		Event:     p.value("event"),
		Key:       parseKey(p.value("key")),
		EventID:   p.value("event_id"),
		IDs:       p.Query["id"],
		States:    p.Query["state"],
		OlderThan: p.value("older_than"),
	})
}
