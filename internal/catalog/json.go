package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// JSON returns the default codec: encoding/json, except that it refuses invalid
// UTF-8 rather than replace it, and that its errors quote no values.
func JSON() Codec { return &jsonCodec{} }

type jsonCodec struct {
	writers sync.Pool
}

type jsonWriter struct {
	buffer  bytes.Buffer
	encoder *json.Encoder
}

func (*jsonCodec) ContentType() string { return "application/json" }

func (c *jsonCodec) Marshal(v any) ([]byte, error) {
	payload, err := c.marshal(v)
	if err != nil {
		return nil, redact(err)
	}
	if !utf8.Valid(payload) || c.replacedByEscape(v, payload) || replacedByRune(v, payload) {
		return nil, errors.New("a string holds invalid UTF-8, which JSON would alter; use a []byte field, or strings.ToValidUTF8")
	}
	return payload, nil
}

func (c *jsonCodec) marshal(v any) ([]byte, error) {
	w, ok := c.writers.Get().(*jsonWriter)
	if !ok {
		w = &jsonWriter{}
		w.encoder = json.NewEncoder(&w.buffer)
		w.encoder.SetEscapeHTML(false)
	}
	w.buffer.Reset()
	if err := w.encoder.Encode(v); err != nil {
		return nil, err
	}
	payload := bytes.Clone(w.buffer.Bytes()[:w.buffer.Len()-1]) // without the encoder's newline
	c.writers.Put(w)
	return payload, nil
}

// replacedByEscape reports whether encoding/json replaced invalid UTF-8. Go 1.26 writes
// the escape \ufffd for a bad byte, but a real U+FFFD as it is. So an escape that
// it made is gone after a round trip, while one in a RawMessage stays.
func (c *jsonCodec) replacedByEscape(v any, payload []byte) bool {
	escape := []byte(`\ufffd`)
	escapes := bytes.Count(payload, escape)
	if escapes == 0 {
		return false
	}
	twin := reflect.New(pointee(reflect.TypeOf(v))).Interface()
	if json.Unmarshal(payload, twin) != nil {
		return true
	}
	again, err := c.marshal(twin)
	return err != nil || bytes.Count(again, escape) < escapes
}

// replacedByRune does so from Go 1.27 on, which writes a bad byte as a real U+FFFD.
func replacedByRune(v any, payload []byte) bool {
	marshals := func(invalid bool) bool {
		_, err := jsonv2.Marshal(v, jsonv1.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(invalid))
		return err == nil
	}
	return bytes.Contains(payload, []byte("\ufffd")) && !marshals(false) && marshals(true)
}

// Unmarshal reads a copy, as users' unmarshalers may keep or change the bytes that they are lent.
func (*jsonCodec) Unmarshal(data []byte, v any) error {
	err := json.Unmarshal(bytes.Clone(data), v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return fmt.Errorf("%s holds a JSON %s that does not fit %s; %s", place(fieldsOf(reflect.TypeOf(v), e.Field)), kind, e.Type, mendByUpcast)
	} else if err != nil {
		return redact(err)
	}
	return nil
}

// fieldsOf keeps the steps of an error's path that are fields of t. From Go 1.27 on, the keys of maps are among them.
func fieldsOf(t reflect.Type, path string) string {
	var fields []string
	s, _ := shapeOf(t)
	for step := range strings.SplitSeq(path, ".") {
		if s = s.innerObject(); s == nil {
			break
		}
		if i := slices.IndexFunc(s.members, func(m member) bool { return strings.EqualFold(m.name, step) }); i >= 0 {
			fields, s = append(fields, s.members[i].name), s.members[i].shape
		}
	}
	return strings.Join(fields, ".")
}

// redact restates an error of encoding/json without the values that it quotes.
func redact(err error) error {
	if e, ok := errors.AsType[*json.MarshalerError](err); ok {
		return &withheldError{"marshaling a " + e.Type.String(), e.Err}
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON, at byte %d", e.Offset)
	}
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errors.New("it holds a NaN, an infinity or a cycle of pointers, which JSON can't express")
	}
	return &withheldError{"the JSON conversion of a field", err}
}

const mendByUpcast = "raise the event's Version when a field changes its name or type, and add an Upcast"

func place(path string) string {
	if path == "" {
		return "the payload"
	}
	return fmt.Sprintf("field %q", path)
}
