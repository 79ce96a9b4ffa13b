package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"
)

// JSON returns the default codec: encoding/json, except that it refuses invalid
// UTF-8 rather than replace it, and that its errors quote no values.
func JSON() Codec { return &jsonCodec{} }

type jsonCodec struct {
	writers, readers sync.Pool
}

type jsonWriter struct {
	buffer  bytes.Buffer
	encoder *json.Encoder
}

type jsonReader struct {
	source  bytes.Reader
	decoder *json.Decoder
}

func (*jsonCodec) ContentType() string { return "application/json" }

func (c *jsonCodec) Marshal(v any) ([]byte, error) {
	payload, err := c.marshal(v)
	if err != nil {
		return nil, redact(err)
	}
	if !utf8.Valid(payload) || c.replacedText(v, payload) {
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

// replacedText reports whether encoding/json replaced invalid UTF-8. It writes
// the escape \ufffd for a bad byte, but a real U+FFFD as it is. So an escape that
// it made is gone after a round trip, while one in a RawMessage stays.
func (c *jsonCodec) replacedText(v any, payload []byte) bool {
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

func (*jsonCodec) Unmarshal(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return redact(err)
	}
	return nil
}

// unmarshalExactly is the fast path: it reports whether data is one object with
// no unknown field. If not, v is left half filled.
func (c *jsonCodec) unmarshalExactly(data []byte, v any) bool {
	if len(data) == 0 || data[0] != '{' {
		return false
	}
	r, ok := c.readers.Get().(*jsonReader)
	if !ok {
		r = &jsonReader{}
		r.decoder = json.NewDecoder(&r.source)
		r.decoder.DisallowUnknownFields()
	}
	r.source.Reset(data)
	start := r.decoder.InputOffset()
	if r.decoder.Decode(v) != nil || r.decoder.InputOffset()-start != int64(len(data)) {
		return false // the decoder may hold leftovers, so it is not used again
	}
	r.source.Reset(nil)
	c.readers.Put(r)
	return true
}

// redact restates an error of encoding/json without the values that it quotes.
func redact(err error) error {
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ")
		return fmt.Errorf("%s holds a JSON %s that does not fit %s; %s", place(e.Field), kind, e.Type, mendByUpcast)
	}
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
