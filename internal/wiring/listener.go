package wiring

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/catalog"
)

// Listener is a listener as it was written down, before it is checked.
type Listener struct {
	Module, Name string
	Formerly     []string         // bare names or full ids
	Type         reflect.Type     // what the handler takes; it selects the events
	Events       []*catalog.Event // set by Check from Type, or directly by an externalizer

	Concurrency int
	Timeout     time.Duration
	Retry       []time.Duration
	Batch       int // the most events in one call; 0 unless it is a batch listener
	Unordered   bool
	Conditions  []Condition

	// Transactional gives Handle a transaction that also completes the deliveries. Otherwise db is nil.
	Transactional bool
	Handle        func(ctx context.Context, db bun.IDB, deliveries []Delivery) error

	// The remaining settings are for externalizers.

	// External means that it waits on a broker: it takes no shared worker, and a timeout is an outage.
	External bool
	// Groups, if not zero, lets Handle take several events at once.
	Groups Groups
	// Raw leaves Delivery.Value nil until Decode is called, and leaves Conditions to Handle at delivery.
	Raw bool
	// Key, if set, may replace the key that orders this listener's row. It gets a *T at publish.
	Key func(event *catalog.Event, pointer any) (key string, replaced bool)
	// Inline makes Publish call Handle in the caller's transaction instead of writing a row. Rows
	// that are written elsewhere (delayed, replayed, or by a process without the code) still arrive.
	Inline bool

	// Mapping tells the documents what an event's route does to its record.
	Mapping func(event *catalog.Event) Mapping

	// Problems are mistakes found while it was written down. They fail Start.
	Problems []error
}

// Mapping has the parts of a route that shape a record. It is zero for an annotation.
type Mapping struct {
	Map     func(pointer any) any
	Codec   catalog.Codec
	Headers func(pointer any) map[string]string
}

// Condition selects events.
type Condition struct {
	Type  reflect.Type // what Holds can take, or nil if it takes every event of the listener
	Holds func(event *catalog.Event, pointer any) bool
}

// NewListener returns a listener with the default settings.
func NewListener(name string) *Listener {
	return &Listener{
		Name: name, Concurrency: 16, Timeout: 5 * time.Minute,
		Retry: []time.Duration{100 * time.Millisecond, time.Second, 5 * time.Second},
	}
}

// ID is the listener's stored name.
func (l *Listener) ID() string { return l.Module + "." + l.Name }

// Problem notes a mistake.
func (l *Listener) Problem(format string, args ...any) {
	l.Problems = append(l.Problems, fmt.Errorf(format, args...))
}

// wants reports whether every condition holds.
func (l *Listener) wants(event *catalog.Event, pointer any) bool {
	return !slices.ContainsFunc(l.Conditions, func(c Condition) bool { return !c.Holds(event, pointer) })
}

// ExternalModule is the module of the listeners that forward events. Each is named after its topic.
const ExternalModule = "externalize"

// Externalizer forwards events to a broker. Its zero value forwards nothing.
type Externalizer struct {
	// Listeners returns one listener for each topic, with Name (the topic) and Events set.
	// It must cover every event that has a Topic. It may be called more than once.
	Listeners func(events *catalog.Catalog) ([]*Listener, []error)
	// Attach is called once, when the bus is made. It may be nil.
	Attach func(*App)
	// Close is called once, when the bus has stopped. It may be nil.
	Close func() error
}
