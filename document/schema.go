package document

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/invopop/jsonschema"
)

// schemas holds the JSON Schemas of one document. The library derives them, and
// this file mends the places where they would refuse what encoding/json writes.
type schemas struct {
	reflector jsonschema.Reflector
	names     map[reflect.Type]string
	named     map[string]*jsonschema.Schema
}

func newSchemas() *schemas {
	s := &schemas{names: map[reflect.Type]string{}, named: map[string]*jsonschema.Schema{}}
	// Adding a field is safe, so a consumer's copy of the schema must allow more.
	s.reflector = jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: true, Namer: s.name, Mapper: selfMarshaled}
	return s
}

// name names a type after its package or, as every module has a package "events", after the one above.
func (s *schemas) name(t reflect.Type) string {
	if t.Name() == "" || s.names[t] != "" {
		return s.names[t]
	}
	folders := strings.Split(strings.TrimSuffix(t.PkgPath(), "/events"), "/")
	base := key(folders[len(folders)-1] + "." + t.Name())
	name, taken := base, slices.Collect(maps.Values(s.names))
	for n := 2; slices.Contains(taken, name); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	s.names[t] = name
	return name
}

// selfMarshaled returns the schema of a type whose JSON is not made of its fields, or nil.
func selfMarshaled(t reflect.Type) *jsonschema.Schema {
	_, described := t.MethodByName("JSONSchema")
	switch pointer := reflect.PointerTo(t); {
	case described:
		return nil
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[uuid.UUID]():
		return &jsonschema.Schema{Type: "string", Format: "uuid"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		return &jsonschema.Schema{}
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	}
	return nil
}

// anyOf returns the schema of a value that has one of the types.
func (s *schemas) anyOf(types []reflect.Type) *jsonschema.Schema {
	var all []*jsonschema.Schema
	seen := map[reflect.Type]bool{}
	for _, t := range types {
		if t = pointee(t); !seen[t] {
			seen[t] = true
			root := s.reflector.ReflectFromType(t)
			definitions := root.Definitions
			root.Version, root.Definitions = "", nil
			all = append(all, s.mend(t, root, definitions))
		}
	}
	if len(all) == 1 {
		return all[0]
	}
	return &jsonschema.Schema{AnyOf: all}
}

// mend returns the schema of a t that may be nil.
func (s *schemas) mend(t reflect.Type, schema *jsonschema.Schema, definitions jsonschema.Definitions) *jsonschema.Schema {
	if len(schema.OneOf) == 2 && schema.OneOf[1].Type == "null" { // tagged as nullable
		schema.OneOf[0] = s.mendValue(pointee(t), schema.OneOf[0], definitions)
		return schema
	}
	schema = s.mendValue(pointee(t), schema, definitions)
	if t.Kind() == reflect.Pointer || (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && selfMarshaled(t) == nil {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{schema, {Type: "null"}}}
	}
	return schema
}

func (s *schemas) mendValue(t reflect.Type, schema *jsonschema.Schema, definitions jsonschema.Definitions) *jsonschema.Schema {
	if name, ok := strings.CutPrefix(schema.Ref, "#/$defs/"); ok {
		if schema.Ref = "#/components/schemas/" + name; s.named[name] == nil {
			s.named[name] = definitions[name]
			s.mendValue(t, definitions[name], definitions)
		}
		return schema
	}
	switch {
	case t.Kind() == reflect.Struct && schema.Properties != nil:
		s.mendFields(t, schema, definitions, false)
	case t.Kind() == reflect.Map && schema.Type == "object":
		if values := schema.PatternProperties["^[0-9]+$"]; values != nil { // a key may be negative, or marshal itself
			schema.PatternProperties, schema.AdditionalProperties = nil, values
		}
		if schema.AdditionalProperties != nil {
			schema.AdditionalProperties = s.mend(t.Elem(), schema.AdditionalProperties, definitions)
		}
	case (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && schema.Items != nil:
		schema.Items = s.mend(t.Elem(), schema.Items, definitions)
	}
	return schema
}

// mendFields also visits embedded structs. The fields of one that is behind a pointer may be absent.
func (s *schemas) mendFields(t reflect.Type, schema *jsonschema.Schema, definitions jsonschema.Definitions, optional bool) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" && pointee(field.Type).Kind() == reflect.Struct {
			s.mendFields(pointee(field.Type), schema, definitions, optional || field.Type.Kind() == reflect.Pointer)
			continue
		} else if name == "" {
			name = field.Name
		}
		if property, ok := schema.Properties.Get(name); ok && (field.IsExported() || field.Anonymous) {
			schema.Properties.Set(name, s.mend(field.Type, property, definitions))
			schema.Required = slices.DeleteFunc(schema.Required, func(required string) bool { return optional && required == name })
		}
	}
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
