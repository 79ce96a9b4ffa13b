package catalog

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// exactReader is the fast path of decoding. If payload is one object with no unknown field, it returns
// what json.Unmarshal makes of it, and otherwise nil: the slow path then decides, and words any error.
type exactReader struct {
	typ   reflect.Type
	v2    jsonv2.Options // nil unless json/v2, which is faster, reads typ as encoding/json does
	lends bool           // typ holds an unmarshaler, which might keep or change the bytes that it is lent
}

func newExactReader(t reflect.Type) exactReader {
	parts := map[reflect.Type]bool{}
	if !readAlike(t, parts) {
		return exactReader{typ: t}
	}
	return exactReader{typ: t, lends: slices.ContainsFunc(slices.Collect(maps.Keys(parts)), unmarshals), v2: jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsonv2.RejectUnknownMembers(true),
		// One pass, which stops at whatever encoding/json would repair or merge.
		jsonv1.ReportErrorsWithLegacySemantics(false),
		jsonv1.StringifyWithLegacySemantics(false),
		jsontext.AllowDuplicateNames(false),
		jsontext.AllowInvalidUTF8(false),
	)}
}

func (r exactReader) read(payload []byte) (pointer any) {
	if len(payload) == 0 || payload[0] != '{' {
		return nil
	}
	if r.suitsV2(payload) {
		if pointer, err := r.readV2(payload); err == nil {
			return pointer
		} else if errors.Is(err, jsonv2.ErrUnknownName) {
			return nil
		}
	}
	pointer = reflect.New(r.typ).Interface()
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	if decoder.Decode(pointer) != nil || decoder.InputOffset() != int64(len(payload)) {
		return nil
	}
	return pointer
}

// suitsV2 leaves out escaped ASCII, which json/v2 accepts in a time and encoding/json does not.
func (r exactReader) suitsV2(payload []byte) bool {
	return r.v2 != nil && !bytes.Contains(payload, []byte(`\u00`))
}

func (r exactReader) readV2(payload []byte) (pointer any, err error) {
	if r.lends {
		payload = bytes.Clone(payload)
	}
	pointer = reflect.New(r.typ).Interface()
	return pointer, jsonv2.Unmarshal(payload, pointer, r.v2)
}

// readAlike reports whether t is free of all that the two packages interpret differently. It notes t's parts in seen.
func readAlike(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	switch {
	case t == reflect.TypeFor[json.Number](), implements[jsonv2.UnmarshalerFrom](t):
		return false // each is special to one package only
	case unmarshals(t):
		return t.Name() != "" // encoding/json overlooks the promoted methods of an unnamed struct
	}
	switch t.Kind() {
	case reflect.Pointer:
		return t.Name() == "" && readAlike(t.Elem(), seen)
	case reflect.Slice, reflect.Array:
		return readAlike(t.Elem(), seen)
	case reflect.Map:
		// Of a key's two methods, the packages prefer different ones.
		twoWays := implements[json.Unmarshaler](t.Key()) && implements[encoding.TextUnmarshaler](t.Key())
		return !twoWays && readAlike(t.Key(), seen) && readAlike(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !ignored(field) && (!taggedAlike(field) || !readAlike(field.Type, seen)) {
				return false
			}
		}
	default:
	}
	return true
}

// taggedAlike refuses the names and options that only json/v2 knows, and leaves
// ",string" on anything but a plain integer to encoding/json.
func taggedAlike(field reflect.StructField) bool {
	tag := strings.Split(field.Tag.Get("json"), ",")
	zero := reflect.Zero(pointee(field.Type))
	integer := (zero.CanInt() || zero.CanUint()) && !unmarshals(zero.Type())
	return (tag[0] == "" || jsonName.MatchString(tag[0])) && !slices.ContainsFunc(tag[1:], func(option string) bool {
		return option != "omitempty" && option != "omitzero" && (option != "string" || !integer)
	})
}
