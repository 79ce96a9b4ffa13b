package catalog

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// shape is where the objects lie in a type's JSON. Shapes of recursive types
// form cycles. A nil shape is a scalar, or a type that unmarshals itself.
type shape struct {
	members []member // of a struct
	each    *shape   // of a slice, an array or a map
	object  bool     // it is a struct
}

// member is a struct field as JSON sees it.
type member struct {
	name     string
	optional bool // it may be left out: omitempty, omitzero, or behind an embedded pointer
	shape    *shape
}

// shapeOf also reports all that JSON would lose of a t.
func shapeOf(t reflect.Type) (*shape, []error) {
	s := shaper{seen: map[shapeKey]*shape{}}
	return s.visit(t, t.String(), true), s.faults
}

type shaper struct {
	seen   map[shapeKey]*shape
	faults []error
}

// shapeKey includes addressability, as methods on *T aren't called for a map's values.
type shapeKey struct {
	typ         reflect.Type
	addressable bool
}

func (s *shaper) fail(path, format string, args ...any) {
	s.faults = append(s.faults, fmt.Errorf("JSON can't bring back %s: %s", path, fmt.Sprintf(format, args...)))
}

func (s *shaper) visit(t reflect.Type, path string, addressable bool) *shape {
	key := shapeKey{t, addressable}
	if known, ok := s.seen[key]; ok {
		return known
	}
	s.seen[key] = nil
	if marshals(t) {
		s.checkMarshaler(t, path, addressable)
		return nil
	}
	found := &shape{}
	if !unmarshals(t) {
		s.seen[key] = found
	}
	switch t.Kind() {
	case reflect.Pointer:
		delete(s.seen, key) // a cycle is closed at the pointee, whose shape this is
		return s.visit(t.Elem(), path, true)
	case reflect.Struct:
		found.object, found.members = true, s.members(t, path, addressable)
	case reflect.Slice, reflect.Array:
		found.each = s.visit(t.Elem(), path+"[]", addressable || t.Kind() == reflect.Slice)
	case reflect.Map:
		s.checkMapKey(t.Key(), path)
		found.each = s.visit(t.Elem(), path+"[]", false)
	case reflect.Interface:
		s.fail(path, "the type behind %s is not stored; use a concrete type or json.RawMessage", t)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		s.fail(path, `%s has no JSON form; remove the field or tag it json:"-"`, t)
	default:
	}
	if !found.object && found.each == nil {
		s.seen[key] = nil
	}
	return s.seen[key]
}

func marshals(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func unmarshals(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

func (s *shaper) checkMarshaler(t reflect.Type, path string, addressable bool) {
	onValue := t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	switch {
	case !unmarshals(t):
		s.fail(path, "%s marshals itself but has no way back; add UnmarshalJSON or UnmarshalText to its pointer", t)
	case !addressable && !onValue:
		s.fail(path, "only *%s marshals itself, and a map's values have no address; store pointers in the map", t)
	case t.Kind() == reflect.Struct:
		stored := slices.DeleteFunc(slices.Collect(t.Fields()), ignored)
		for _, field := range stored {
			if len(stored) > 1 && field.Anonymous && marshals(pointee(field.Type)) && marshalsAsField(t, field) {
				s.fail(path, "the embedded %s marshals in place of the whole struct; give that field a name", field.Type)
			}
		}
	}
}

// marshalsAsField reports whether a zero t has the JSON of its embedded field
// alone. That is the sign of a promoted method, which reflect doesn't tell.
func marshalsAsField(t reflect.Type, field reflect.StructField) bool {
	defer func() { _ = recover() }() // a marshaler that can't take a zero value tells nothing
	whole, part := reflect.New(t), reflect.New(pointee(field.Type))
	if field.Type.Kind() == reflect.Pointer {
		whole.Elem().FieldByIndex(field.Index).Set(part)
	}
	wholeJSON, err := json.Marshal(whole.Interface())
	partJSON, _ := json.Marshal(part.Interface())
	return err == nil && bytes.Equal(wholeJSON, partJSON)
}

func (s *shaper) checkMapKey(t reflect.Type, path string) {
	zero := reflect.Zero(t)
	plain := t.Kind() == reflect.String || zero.CanInt() || zero.CanUint()
	writesText := t.Kind() != reflect.String && t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if writesText && !implements[encoding.TextUnmarshaler](t) || !writesText && !plain {
		s.fail(path, "%s can't key a JSON object; use a string, an integer, or a type with MarshalText and UnmarshalText", t)
	}
}

// ignored reports whether the user asked for a field not to be stored.
func ignored(field reflect.StructField) bool {
	return field.Name == "_" || field.Tag.Get("json") == "-"
}

// jsonName matches the names that encoding/json accepts in a tag.
var jsonName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)

// members flattens embedded structs as encoding/json does. Where that package
// would let one field hide another, the hidden one is lost, which is a fault.
func (s *shaper) members(t reflect.Type, path string, addressable bool) []member {
	var members []member
	owners := map[string]string{}
	var flatten func(t reflect.Type, path string, behindPointer bool, outer []reflect.Type)
	flatten = func(t reflect.Type, path string, behindPointer bool, outer []reflect.Type) {
		outer = append(outer, t)
		for field := range t.Fields() {
			path := path + "." + field.Name
			tag := strings.Split(field.Tag.Get("json"), ",")
			name, options := tag[0], tag[1:]
			named, pointer := jsonName.MatchString(name), field.Type.Kind() == reflect.Pointer
			if !named {
				name = field.Name
			}
			embeds := field.Anonymous && pointee(field.Type).Kind() == reflect.Struct
			switch {
			case ignored(field), !field.IsExported() && field.Type.Size() == 0:
			case !field.IsExported() && (!embeds || pointer):
				s.fail(path, `it is unexported; export it, tag it json:"-", or choose another modules.Codec`)
			case embeds && !named && slices.Contains(outer, pointee(field.Type)):
				s.fail(path, "the struct embeds itself; give that field a name")
			case embeds && !named:
				flatten(pointee(field.Type), path, behindPointer || pointer, outer)
			case owners[name] != "":
				s.fail(path, "%s has the same JSON name, %q; rename one with a json tag", owners[name], name)
			default:
				owners[name] = path
				members = append(members, member{
					name:     name,
					optional: behindPointer || slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
					shape:    s.visit(field.Type, path, addressable || behindPointer),
				})
			}
		}
	}
	flatten(t, path, false, nil)
	return members
}
