package catalog

import (
	"errors"
	"fmt"
	"reflect"
)

// upcast is one step of a chain: it turns version from into version from+1.
type upcast struct {
	from    int
	in, out reflect.Type
	convert func(pointer any) any // nil if the user passed nil
	stored  format                // reads a payload of version from
}

// Upcast adds the step from version from to the next one.
func Upcast[Old, New any](from int, convert func(Old) New) Option {
	step := upcast{from: from, in: pointee(reflect.TypeFor[Old]()), out: pointee(reflect.TypeFor[New]())}
	if convert != nil {
		step.convert = func(pointer any) any { return pointerTo(convert(As[Old](pointer))) }
	}
	return func(d *Declaration) { d.upcasts = append(d.upcasts, step) }
}

// chainUpcasts checks that the steps lead, without a gap, to the event's type.
// The chain may start above version 1, once no older payload is left.
func chainUpcasts(event *Event, steps []upcast) (map[int]upcast, []error) {
	chain := map[int]upcast{}
	var faults []error
	fail := func(step upcast, err error) {
		faults = append(faults, fmt.Errorf("the Upcast from version %d: %w", step.from, err))
	}
	for _, step := range steps {
		switch _, twice := chain[step.from]; {
		case step.convert == nil:
			fail(step, errors.New("its function is nil; pass one"))
		case step.from < 1:
			fail(step, errors.New("versions count from 1; name the version that its function reads"))
		case step.from >= event.Version:
			fail(step, fmt.Errorf("the event is only at version %d; add Version(%d)", event.Version, step.from+1))
		case twice:
			fail(step, errors.New("it is given twice; keep one"))
		case step.in.Kind() != reflect.Struct:
			fail(step, fmt.Errorf("it takes %s; take a struct with the old fields", step.in))
		default:
			var formatFaults []error
			step.stored, formatFaults = newFormat(step.in, event.Codec)
			for _, err := range formatFaults {
				fail(step, err)
			}
			chain[step.from] = step
		}
	}
	for from := 1; from < event.Version; from++ {
		step, ok := chain[from]
		next, hasNext := chain[from+1]
		switch last := from+1 == event.Version; {
		case !ok:
		case last && step.out != event.Type:
			fail(step, fmt.Errorf("it returns %s; return %s, the type of version %d", step.out, event.Type, from+1))
		case !last && !hasNext:
			fail(step, fmt.Errorf("each Upcast rises by one version, and none reads version %d; add Upcast(%[1]d, ...)", from+1))
		case !last && step.out != next.in:
			fail(step, fmt.Errorf("it returns %s; return %s, which the Upcast from version %d takes", step.out, next.in, from+1))
		}
	}
	return chain, faults
}

func (e *Event) decodeOlder(payload []byte, version int, optional string) (pointer any, err error) {
	for from := version; from < e.Version; from++ {
		step, ok := e.upcasts[from]
		if !ok {
			return nil, fmt.Errorf("this build is at version %d; add modules.Upcast(%d, ...) to the declaration, then resubmit", e.Version, from)
		}
		if from == version {
			if pointer, err = step.stored.decode(payload, optional); err != nil {
				return nil, err
			}
		}
		if pointer, err = step.apply(pointer); err != nil {
			return nil, fmt.Errorf("the Upcast from version %d: %w", from, err)
		}
	}
	return pointer, nil
}

func (u upcast) apply(pointer any) (next any, err error) {
	defer recoverAs("its function", &err)
	next = u.convert(pointer)
	if reflect.ValueOf(next).IsNil() {
		return nil, errors.New("its function returned nil")
	}
	return next, nil
}
