package catalog

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// tags is what a struct's tags, and those of the structs that it embeds, say.
type tags struct {
	topic     string
	keys      []reflect.StructField // each Index starts at the event
	nestedKey string                // a key tag one level down, where it has no effect
}

func readTags(event reflect.Type) (tags, []error) {
	var found tags
	var faults []error
	var visit func(t reflect.Type, index []int, outer []reflect.Type)
	visit = func(t reflect.Type, index []int, outer []reflect.Type) {
		if t.Kind() != reflect.Struct || slices.Contains(outer, t) {
			return
		}
		for field := range t.Fields() {
			field.Index = slices.Concat(index, field.Index)
			if err := found.read(field); err != nil {
				faults = append(faults, fmt.Errorf("field %s: %w", field.Name, err))
			}
			if field.Anonymous {
				visit(pointee(field.Type), field.Index, append(outer, t))
			}
		}
	}
	visit(event, nil, nil)
	return found, faults
}

func (t *tags) read(field reflect.StructField) error {
	tag, err := parseTag(string(field.Tag))
	switch {
	case err != nil:
		return err
	case tag.key && !field.IsExported():
		return errors.New("a key field must be exported; rename it, or use modules.Key")
	case tag.topic != "" && field.Name != "_":
		return fmt.Errorf("externalize belongs on a blank field; add _ struct{} `externalize:%q`", tag.topic)
	case tag.topic != "" && t.topic != "" && tag.topic != t.topic:
		return fmt.Errorf("it names a second topic, %q after %q; keep one tag, and add an externalize.Route for the other", tag.topic, t.topic)
	case tag.topic != "":
		t.topic = tag.topic
	case tag.key:
		t.keys = append(t.keys, field)
	}
	if nested := pointee(field.Type); nested.Kind() == reflect.Struct && !field.Anonymous {
		for inner := range nested.Fields() {
			if tag, _ := parseTag(string(inner.Tag)); tag.key {
				t.nestedKey = field.Name + "." + inner.Name
			}
		}
	}
	return nil
}

// fieldTag is what one field's tag says.
type fieldTag struct {
	topic string
	key   bool
}

var (
	tagPair   = regexp.MustCompile(`^ *([^\x00-\x20\x7f:",;]+):("(?:[^"\\]|\\.)*")`)
	topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
)

// parseTag reads a whole tag. reflect's Lookup would take a malformed or
// misspelt one for none, and the event would silently lose its order or topic.
func parseTag(text string) (fieldTag, error) {
	var tag fieldTag
	for rest := text; strings.TrimSpace(rest) != ""; {
		pair := tagPair.FindStringSubmatch(rest)
		if pair == nil {
			return fieldTag{}, fmt.Errorf(`malformed tag %#q; write name:"value" with no space at the colon, and a space between pairs`, text)
		}
		value, err := strconv.Unquote(pair[2])
		if err != nil {
			return fieldTag{}, fmt.Errorf("malformed tag %#q; write each value as a Go string literal", text)
		}
		if err := tag.set(strings.ToLower(pair[1]), strings.TrimSpace(value)); err != nil {
			return fieldTag{}, err
		}
		rest = rest[len(pair[0]):]
	}
	return tag, nil
}

func (t *fieldTag) set(name, value string) error {
	const typo = 2 // edits
	switch saysKey := strings.EqualFold(value, "key"); {
	case name == "event" && saysKey:
		t.key = true
	case name == "event", saysKey && levenshtein.ComputeDistance(name, "event") <= typo:
		return fmt.Errorf(`unknown tag %s:%q; write event:"key"`, name, value)
	case name == "externalize" && t.topic != "":
		return errors.New("it has two externalize tags; keep one, and add an externalize.Route for the other")
	case name == "externalize":
		if err := CheckTopic(value); err != nil {
			return err
		}
		t.topic = value
	case levenshtein.ComputeDistance(name, "externalize") <= typo:
		return fmt.Errorf("unknown tag %s:%q; write externalize:%[2]q", name, value)
	}
	return nil
}

// CheckTopic applies Kafka's rule for topic names.
func CheckTopic(topic string) error {
	switch {
	case strings.Contains(topic, "::"):
		return fmt.Errorf(`bad topic %q; give the topic alone, and tag the key's field event:"key"`, topic)
	case !topicName.MatchString(topic) || topic == "." || topic == "..":
		return fmt.Errorf(`bad topic %q; Kafka takes 1 to 249 ASCII letters, digits, ".", "_" and "-", other than "." and ".."`, topic)
	}
	return nil
}
