package catalog

import (
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// MaxKey is the longest key, in bytes. It fits a PostgreSQL index entry.
const MaxKey = 1024

// FitKey returns a key from outside as it orders rows: as it is, or its hash if it is too long.
func FitKey(key string) string {
	if len(key) > MaxKey {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
	}
	return key
}

// keyFunc reads the key of a *T.
type keyFunc func(pointer any) (string, error)

// keyOption is a user's key function.
type keyOption struct {
	event, key reflect.Type
	call       func(pointer any) reflect.Value // addressable; nil if the user passed nil
}

// Key takes the key from a function of the event.
func Key[T, K any](key func(T) K) Option {
	option := keyOption{event: pointee(reflect.TypeFor[T]()), key: reflect.TypeFor[K]()}
	if key != nil {
		option.call = func(pointer any) reflect.Value {
			k := key(As[T](pointer))
			return reflect.ValueOf(&k).Elem()
		}
	}
	return func(d *Declaration) { d.keys = append(d.keys, option) }
}

func (d Declaration) key(tags tags) (keyFunc, error) {
	switch n := len(tags.keys) + len(d.keys); {
	case n > 1:
		var sources []string
		for _, field := range tags.keys {
			sources = append(sources, "field "+field.Name)
		}
		for range d.keys {
			sources = append(sources, "a Key option")
		}
		return nil, fmt.Errorf("it has %d keys (%s); keep one, or join the fields in a single modules.Key", n, strings.Join(sources, ", "))
	case len(tags.keys) == 1:
		return fieldKey(tags.keys[0])
	case len(d.keys) == 1:
		return d.keys[0].keyOf(d.typ)
	case tags.nestedKey != "":
		return nil, fmt.Errorf(`the event:"key" tag on %s has no effect in a nested struct; tag a field of the event itself, or use modules.Key`, tags.nestedKey)
	}
	return nil, nil
}

func fieldKey(field reflect.StructField) (keyFunc, error) {
	spell, err := speller(field.Type)
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", field.Name, err)
	}
	return func(pointer any) (string, error) {
		if v, err := reflect.ValueOf(pointer).Elem().FieldByIndexErr(field.Index); err == nil {
			return spell(v)
		}
		return "", nil // behind a nil embedded pointer
	}, nil
}

func (o keyOption) keyOf(event reflect.Type) (keyFunc, error) {
	if o.call == nil {
		return nil, errors.New("the Key option's function is nil; pass one")
	}
	if o.event != event && (o.event.Kind() != reflect.Interface || !reflect.PointerTo(event).Implements(o.event)) {
		return nil, fmt.Errorf("the Key option is for %s; give it a func(%s)", o.event, event)
	}
	spell, err := speller(o.key)
	if err != nil {
		return nil, fmt.Errorf("the Key option: %w", err)
	}
	return func(pointer any) (string, error) { return spell(o.call(pointer)) }, nil
}

// of returns the key of a *T, if PostgreSQL can store and index it.
func (f keyFunc) of(pointer any) (key string, err error) {
	defer recoverAs("reading its key", &err)
	switch key, err = f(pointer); {
	case err != nil:
		return "", &withheldError{"its key's MarshalText", err}
	case len(key) > MaxKey:
		return "", fmt.Errorf("its key has %d bytes, and the limit is %d; use a shorter key, or a hash of it", len(key), MaxKey)
	}
	return key, nil
}

// instant is time.Time and whatever embeds it.
type instant interface{ UTC() time.Time }

// speller returns how an addressable t is spelled as a key. Equal values must be
// spelled alike in every build and zone, so String, which is written for people
// and may be reworded or redacted, is the last resort.
func speller(t reflect.Type) (func(reflect.Value) (string, error), error) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		spell, err := speller(t.Elem())
		return func(v reflect.Value) (string, error) {
			if v.IsNil() {
				return "", nil
			}
			return spell(v.Elem())
		}, err
	case implements[instant](t):
		return func(v reflect.Value) (string, error) {
			return v.Addr().Interface().(instant).UTC().Format(time.RFC3339Nano), nil
		}, nil
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return func(v reflect.Value) (string, error) {
			return v.Convert(reflect.TypeFor[time.Time]()).Interface().(time.Time).UTC().Format(time.RFC3339Nano), nil
		}, nil
	case implements[encoding.TextMarshaler](t):
		return func(v reflect.Value) (string, error) {
			text, err := v.Addr().Interface().(encoding.TextMarshaler).MarshalText()
			return string(text), err
		}, nil
	case t.Kind() == reflect.String:
		return func(v reflect.Value) (string, error) { return v.String(), nil }, nil
	case zero.CanInt():
		return func(v reflect.Value) (string, error) { return strconv.FormatInt(v.Int(), 10), nil }, nil
	case zero.CanUint():
		return func(v reflect.Value) (string, error) { return strconv.FormatUint(v.Uint(), 10), nil }, nil
	case implements[fmt.Stringer](t):
		return func(v reflect.Value) (string, error) { return v.Addr().Interface().(fmt.Stringer).String(), nil }, nil
	}
	return nil, fmt.Errorf("%s can't be a key; use a string, an integer, a time, or a concrete type with MarshalText or String", t)
}

// implements reports whether t or *t implements I.
func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
