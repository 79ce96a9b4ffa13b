package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// A payload that lacks one field and has an unknown one looks like a rename or a move,
// unless its writer knew the lacking field and left it out. So each payload is
// stored with the fields that its writer may omit, as a list such as
//
//	note,lines.discount,gifts=lines,parent=
//
// Paths are in lower case, as encoding/json ignores case, and pass through slices
// and maps. "a=b" says that the struct at a is the one described at b, which
// keeps the list finite for recursive types. The list is stored: keep its format.

// optionalPaths returns that list.
func (s *shape) optionalPaths() string {
	var entries []string
	first := map[*shape]string{}
	var visit func(s *shape, path string)
	visit = func(s *shape, path string) {
		if s = s.innerObject(); !s.omitsAny(map[*shape]bool{}) {
			return
		}
		if earlier, ok := first[s]; ok {
			entries = append(entries, path+"="+earlier)
			return
		}
		first[s] = path
		for _, m := range s.members {
			if m.optional {
				entries = append(entries, childPath(path, m.name))
			}
			visit(m.shape, childPath(path, m.name))
		}
	}
	visit(s, "")
	return strings.Join(entries, ",")
}

// innerObject returns the struct inside any slices and maps, or nil.
func (s *shape) innerObject() *shape {
	for seen := map[*shape]bool{}; s != nil && !seen[s]; s = s.each {
		if seen[s] = true; s.object {
			return s
		}
	}
	return nil
}

func (s *shape) omitsAny(seen map[*shape]bool) bool {
	if s == nil || seen[s] {
		return false
	}
	seen[s] = true
	return slices.ContainsFunc(s.members, func(m member) bool { return m.optional || m.shape.innerObject().omitsAny(seen) })
}

func childPath(path, name string) string {
	name = strings.ReplaceAll(url.QueryEscape(strings.ToLower(name)), ".", "%2E")
	if path == "" {
		return name
	}
	return path + "." + name
}

// A comparison holds a payload against a shape.
type comparison struct {
	optional map[string]bool // the writer's list, parsed
	sameAs   map[string]string

	lacking string // the first field that the payload should have had, and where
	unknown bool   // the name is not kept: it may be the key of what was once a map
}

// checkRenames refuses a payload, already known to be valid JSON, that both lacks a field and has
// an unknown one. They need not be in one object, because a field can move to another.
func (s *shape) checkRenames(payload []byte, optional string) error {
	if s == nil {
		return nil
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // a RawMessage may hold a number that no float64 can
	if err := decoder.Decode(&value); err != nil {
		return redact(err)
	}
	if value == nil {
		return errors.New("it is null, not an object")
	}
	c := comparison{optional: map[string]bool{}, sameAs: map[string]string{}}
	for entry := range strings.SplitSeq(optional, ",") {
		if path, earlier, ok := strings.Cut(entry, "="); ok {
			c.sameAs[path] = earlier
		} else {
			c.optional[entry] = true
		}
	}
	if c.visit(s, value, ""); c.lacking != "" && c.unknown {
		return fmt.Errorf("%s and there is an unknown field, as after a rename; %s", c.lacking, mendByUpcast)
	}
	return nil
}

func (c *comparison) visit(s *shape, value any, path string) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			c.visit(s.each, item, path)
		}
	case map[string]any:
		if s.object {
			c.visitObject(s.members, value, path)
			return
		}
		for _, item := range value {
			c.visit(s.each, item, path)
		}
	}
}

func (c *comparison) visitObject(members []member, object map[string]any, path string) {
	if earlier, ok := c.sameAs[path]; ok {
		path = earlier
	}
	present := make([]bool, len(members))
	for name, value := range object {
		i := slices.IndexFunc(members, func(m member) bool { return m.name == name })
		if i < 0 {
			i = slices.IndexFunc(members, func(m member) bool { return strings.EqualFold(m.name, name) })
		}
		if i < 0 {
			c.unknown = true
			continue
		}
		present[i] = true
		if m := members[i]; m.shape != nil {
			c.visit(m.shape, value, childPath(path, m.name))
		}
	}
	for i, m := range members {
		if c.lacking == "" && !present[i] && !c.optional[childPath(path, m.name)] {
			c.lacking = fmt.Sprintf("%s lacks %q", place(path), m.name)
		}
	}
}
