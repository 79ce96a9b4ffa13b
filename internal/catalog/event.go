package catalog

import (
	"fmt"
	"reflect"
)

// Event is a declared event type.
type Event struct {
	Module   string
	Name     string       // such as "billing.InvoiceIssued"
	Formerly []string     // full names
	Version  int          // from 1
	Type     reflect.Type // the struct type
	Topic    string       // from the externalize tag, or ""
	Codec    Codec
	// Optional lists the fields that this build may leave out of a payload, and is
	// empty for most types. It is stored with each row and handed back to Decode.
	Optional string

	key     keyFunc // nil for an event without a key
	current format
	upcasts map[int]upcast // by the version that each one reads
}

// Pointer returns a *T for value, a T or a *T.
func (e *Event) Pointer(value any) any { return pointerTo(value) }

// Encode returns the key and the payload of a *T. An empty key is no key, and
// the payload is never nil. Its errors wrap [ErrUnencodable].
func (e *Event) Encode(pointer any) (key string, payload []byte, err error) {
	if e.key != nil {
		key, err = e.key.of(pointer)
	}
	if err == nil {
		payload, err = e.current.encode(pointer)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: %s: %w", ErrUnencodable, e.Name, err)
	}
	return key, payload, nil
}

// Decode returns a new *T for a payload, given the Version and Optional of the
// build that wrote it. Its errors wrap [ErrNewerVersion] or [ErrUndecodable].
func (e *Event) Decode(payload []byte, version int, optional string) (pointer any, err error) {
	switch {
	case version > e.Version:
		return nil, fmt.Errorf("%w: %s is stored as version %d, and this build knows version %d", ErrNewerVersion, e.Name, version, e.Version)
	case version == e.Version:
		pointer, err = e.current.decode(payload, optional)
	default:
		pointer, err = e.decodeOlder(payload, version, optional)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s version %d: %w", ErrUndecodable, e.Name, version, err)
	}
	return pointer, nil
}

// As returns a *T as a handler's E: T, *T or an interface. An interface holds
// a T if T implements it, and the *T otherwise.
func As[E any](pointer any) E {
	if p, ok := pointer.(*E); ok {
		return *p
	}
	if t := reflect.TypeFor[E](); t.Kind() == reflect.Interface {
		if value, ok := reflect.ValueOf(pointer).Elem().Interface().(E); ok {
			return value
		}
	}
	return pointer.(E)
}

func pointerTo(value any) any {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer {
		return value
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}
