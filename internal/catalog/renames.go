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

// An object that lacks one field and has an unknown one looks like a rename,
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

// omissions is a writer's list, parsed.
type omissions struct {
	optional map[string]bool
	sameAs   map[string]string
}

// checkRenames refuses a payload, already known to be valid JSON, in which one
// object both lacks a field and has an unknown one.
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
	writer := omissions{map[string]bool{}, map[string]string{}}
	for entry := range strings.SplitSeq(optional, ",") {
		if path, earlier, ok := strings.Cut(entry, "="); ok {
			writer.sameAs[path] = earlier
		} else {
			writer.optional[entry] = true
		}
	}
	return writer.check(s, value, "")
}

func (o omissions) check(s *shape, value any, path string) error {
	if s == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := o.check(s.each, item, path); err != nil {
				return err
			}
		}
	case map[string]any:
		if s.object {
			return o.checkObject(s.members, value, path)
		}
		for _, item := range value {
			if err := o.check(s.each, item, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o omissions) checkObject(members []member, object map[string]any, path string) error {
	if earlier, ok := o.sameAs[path]; ok {
		path = earlier
	}
	present := make([]bool, len(members))
	unknown := false
	for name, value := range object {
		i := slices.IndexFunc(members, func(m member) bool { return m.name == name })
		if i < 0 {
			i = slices.IndexFunc(members, func(m member) bool { return strings.EqualFold(m.name, name) })
		}
		if i < 0 {
			unknown = true
			continue
		}
		present[i] = true
		if m := members[i]; m.shape != nil {
			if err := o.check(m.shape, value, childPath(path, m.name)); err != nil {
				return err
			}
		}
	}
	for i, m := range members {
		if unknown && !present[i] && !o.optional[childPath(path, m.name)] {
			// The unknown name is not repeated: it may be the key of what was once a map.
			return fmt.Errorf("%s lacks %q and has an unknown field, as after a rename; %s", place(path), m.name, mendByUpcast)
		}
	}
	return nil
}
