package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modulith/modulith/internal/search"
)

// Subject says whose events to erase. Set either Key, or Field and Value.
type Subject struct {
	// Key is compared byte for byte.
	Key string
	// Field is a path into JSON payloads from their top, such as "customer.id".
	// Its case doesn't matter, and it reaches into every item of an array.
	Field string
	// Value is the exact string or number that the field holds, without quotes.
	Value string
}

func (s Subject) check() error {
	switch {
	case s == Subject{}:
		return ErrEmptyFilter
	case s.Key != "" && s != Subject{Key: s.Key}:
		return fmt.Errorf("%w: erase either by key or by field, not both", ErrBadFilter)
	case s.Key == "" && (s.Value == "" || slices.Contains(strings.Split(s.path(), "."), "")):
		return fmt.Errorf("%w: to erase by field, give both a path such as customer.id and a value", ErrBadFilter)
	}
	return nil
}

func (s Subject) path() string {
	return strings.ToLower(strings.TrimPrefix(strings.TrimSpace(s.Field), "$."))
}

// likely returns a condition that all the subject's rows meet, and few others. The
// database can't parse payloads: one that is not JSON, or holds \u0000, would fail the statement.
func (s Subject) likely() search.SQL {
	if s.Key != "" {
		return search.Q(`key = ?::bytea`, []byte(s.Key))
	}
	// After a backslash, the value could be spelled in any way.
	return search.Q(`(position(?::bytea IN payload) > 0 OR position(?::bytea IN payload) > 0)`, []byte(s.Value), []byte(`\`))
}

// inspect reports whether a payload has the subject's value in its field, and whether it is JSON at all.
func (s Subject) inspect(payload []byte) (found, isJSON bool) {
	if !json.Valid(payload) {
		return false, false
	}
	var document any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // a float64 would confuse large ids
	if decoder.Decode(&document) != nil {
		return false, false
	}
	return holds(document, "."+s.path(), s.Value), true
}

// holds reports whether node has value at a path whose every step begins with a dot.
func holds(node any, path, value string) bool {
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return holds(item, path, value) })
	case map[string]any:
		for name, child := range node {
			if rest, ok := strings.CutPrefix(path, "."+strings.ToLower(name)); ok && holds(child, rest, value) {
				return true
			}
		}
	case string:
		return path == "" && node == value
	case json.Number:
		whole, fraction, _ := strings.Cut(node.String(), ".")
		return path == "" && (node.String() == value || whole == value && strings.Trim(fraction, "0") == "")
	}
	return false
}
