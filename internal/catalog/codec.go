package catalog

import (
	"fmt"
	"reflect"
)

// Codec turns events into payloads and back. v is always a pointer to the struct.
type Codec interface {
	ContentType() string
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// format is one struct type as one codec stores it.
type format struct {
	typ   reflect.Type
	codec Codec
	json  *jsonCodec  // the codec, if it is the default one
	exact exactReader // of the default codec
	shape *shape      // nil unless the default codec reads the struct field by field
}

// newFormat also reports why the codec could not bring a t back.
func newFormat(t reflect.Type, codec Codec) (format, []error) {
	f := format{typ: t, codec: codec}
	if json, ok := codec.(*jsonCodec); ok {
		var faults []error
		f.json, f.exact = json, newExactReader(t)
		f.shape, faults = shapeOf(t)
		return f, faults
	}
	if err := f.roundTripZero(); err != nil {
		return f, []error{fmt.Errorf("codec %T can't bring back a zero %s; use a codec made for that type: %w", codec, t, err)}
	}
	return f, nil
}

// roundTripZero may repeat the codec's own words, as no user data is involved.
func (f format) roundTripZero() (err error) {
	defer recoverAs("it", &err)
	payload, err := f.codec.Marshal(reflect.New(f.typ).Interface())
	if err != nil {
		return err
	}
	return f.codec.Unmarshal(payload, reflect.New(f.typ).Interface())
}

func (f format) encode(pointer any) (payload []byte, err error) {
	defer recoverAs("marshaling", &err)
	switch payload, err = f.codec.Marshal(pointer); {
	case err != nil && f.json == nil:
		return nil, &withheldError{"the codec", err}
	case err == nil && payload == nil:
		return []byte{}, nil // an empty protobuf message must not be stored as NULL
	}
	return payload, err
}

func (f format) decode(payload []byte, optional string) (pointer any, err error) {
	defer recoverAs("unmarshaling", &err)
	if f.json != nil {
		if pointer = f.exact.read(payload); pointer != nil {
			return pointer, nil
		}
	}
	pointer = reflect.New(f.typ).Interface()
	if f.json == nil {
		if err := f.codec.Unmarshal(payload, pointer); err != nil {
			return nil, &withheldError{"the codec", err}
		}
		return pointer, nil
	}
	if err := f.json.Unmarshal(payload, pointer); err != nil {
		return nil, err
	}
	return pointer, f.shape.checkRenames(payload, optional)
}
