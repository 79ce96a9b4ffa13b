package catalog

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"
)

// Declaration is what a user said about an event type, not yet checked.
type Declaration struct {
	name     string
	typ      reflect.Type
	keys     []keyOption
	versions []int
	upcasts  []upcast
	formerly []string
	codecs   []Codec
}

// Declared is a declaration and the module that made it.
type Declared struct {
	Module      string
	Declaration Declaration
}

// Option adds to a declaration.
type Option func(*Declaration)

// Declare starts the declaration of t, a struct or a pointer to one.
func Declare(t reflect.Type, name string) Declaration {
	return Declaration{name: name, typ: pointee(t)}
}

// Version sets the version that new payloads are stored as.
func Version(n int) Option {
	return func(d *Declaration) { d.versions = append(d.versions, n) }
}

// Formerly adds earlier names, bare or with their module.
func Formerly(names ...string) Option {
	return func(d *Declaration) { d.formerly = append(d.formerly, names...) }
}

// WithCodec replaces JSON.
func WithCodec(c Codec) Option {
	return func(d *Declaration) { d.codecs = append(d.codecs, c) }
}

const (
	nameRule   = "start with a letter and use at most 100 letters, digits, _ and -"
	maxVersion = math.MaxInt16
)

var (
	eventName  = regexp.MustCompile(`^\pL[\pL\pN_-]{0,99}$`)
	formerName = regexp.MustCompile(`^([\pL\pN_-]+\.)?\pL[\pL\pN_-]{0,99}$`)
)

func (d Declared) fullName() string { return d.Module + "." + d.Declaration.name }

// build returns the event, if there is a struct to make one of, and all faults.
func (d Declared) build() (*Event, []error) {
	decl := d.Declaration
	if decl.typ == nil {
		return nil, []error{errors.New("the declaration is empty; make one with modules.Event")}
	}
	if decl.typ.Kind() != reflect.Struct {
		return nil, []error{fmt.Errorf("type %s is not a struct or a pointer to one; declare each struct that is published", decl.typ)}
	}

	tags, faults := readTags(decl.typ)
	event := &Event{Module: d.Module, Name: d.fullName(), Type: decl.typ, Topic: tags.topic}
	note := func(err error) {
		if err != nil {
			faults = append(faults, err)
		}
	}
	if !eventName.MatchString(decl.name) {
		note(fmt.Errorf("bad name %q; %s (the module's name is added for you)", decl.name, nameRule))
	}
	for _, name := range decl.formerly {
		if !formerName.MatchString(name) {
			note(fmt.Errorf(`bad former name %q; write "Name" or "module.Name", and %s`, name, nameRule))
			continue
		}
		if !strings.Contains(name, ".") {
			name = d.Module + "." + name
		}
		event.Formerly = append(event.Formerly, name)
	}

	var err error
	event.Version, err = decl.version()
	note(err)
	event.Codec, err = decl.codec()
	note(err)
	event.key, err = decl.key(tags)
	note(err)

	var formatFaults, upcastFaults []error
	event.current, formatFaults = newFormat(decl.typ, event.Codec)
	event.Optional = event.current.shape.optionalPaths()
	event.upcasts, upcastFaults = chainUpcasts(event, decl.upcasts)
	return event, append(append(faults, formatFaults...), upcastFaults...)
}

func (d Declaration) version() (int, error) {
	switch {
	case len(d.versions) == 0:
		return 1, nil
	case len(d.versions) > 1:
		return max(1, d.versions[0]), errors.New("the Version option is given twice; keep one")
	case d.versions[0] < 1 || d.versions[0] > maxVersion:
		return 1, fmt.Errorf("bad Version(%d); count from 1, up to %d", d.versions[0], maxVersion)
	}
	return d.versions[0], nil
}

func (d Declaration) codec() (Codec, error) {
	switch {
	case len(d.codecs) == 0:
		return JSON(), nil
	case d.codecs[0] == nil:
		return JSON(), errors.New("the Codec option is nil; pass a codec, or leave the option out for JSON")
	case len(d.codecs) > 1:
		return d.codecs[0], errors.New("the Codec option is given twice; keep one")
	}
	return d.codecs[0], nil
}
