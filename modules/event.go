package modules

import (
	"reflect"

	"github.com/modulith/modulith/internal/catalog"
)

// Declaration describes an event type. Make one with [Event], and pass it to
// [Module.Declare].
type Declaration catalog.Declaration

// EventOption says what a tag can't say, or what a generated type can't carry.
type EventOption catalog.Option

// Event describes T, a struct or a pointer to one. It is stored as the module's
// name, a dot and name, so the Go type can be renamed or moved freely.
//
// Two tags are read from T and from the structs that it embeds:
//
//	type InvoiceIssued struct {
//		_         struct{} `externalize:"invoices"` // the Kafka topic
//		InvoiceID int64    `json:"invoiceId" event:"key"` // see Key
//	}
//
// Payloads are JSON unless [Codec] says otherwise. Adding or removing a field is
// safe. To rename one, or to do both at once, raise the [Version]: a payload that
// both lacks a field and has an unknown one is refused, not read as a zero. Only a
// type with its own UnmarshalJSON is left to make that check itself.
//
// Mistakes are reported when the bus starts, among them any field that JSON
// would lose, such as an unexported one or an interface.
func Event[T any](name string, options ...EventOption) Declaration {
	declaration := catalog.Declare(reflect.TypeFor[T](), name)
	for _, option := range options {
		if option != nil {
			option(&declaration)
		}
	}
	return Declaration(declaration)
}

// Key computes the event's key, in place of the tag event:"key". Events with the
// same key are delivered in order, and the key is also the Kafka record's.
//
// A key is spelled by the first rule that fits: a time as RFC 3339 in UTC, an
// [encoding.TextMarshaler] (such as a UUID) as its text, a string as it is, an
// integer in decimal, a [fmt.Stringer] as its string. An empty string or a nil
// pointer is no key. Publishing fails if a key is longer than 1024 bytes.
func Key[T, K any](key func(T) K) EventOption {
	return EventOption(catalog.Key(key))
}

// Version sets the version that new payloads are stored as. The default is 1.
//
// A stored payload of an older version is read through [Upcast]. Without one it is
// never guessed at: its publication goes dead, and can be resubmitted once the
// Upcast is there. A payload of a newer version waits for a newer build.
func Version(n int) EventOption {
	return EventOption(catalog.Version(n))
}

// Upcast turns version from into version from+1. Old is a struct with the fields
// of version from. New is the next Upcast's Old or, for the last step, the event.
// An old payload passes through each later step in turn. Remove the oldest step
// once no payload of its version is left, in the archive either.
func Upcast[Old, New any](from int, convert func(Old) New) EventOption {
	return EventOption(catalog.Upcast(from, convert))
}

// Formerly gives names that the event was once stored as, so that those rows are
// still delivered: "Name" for the same module, or "module.Name".
func Formerly(names ...string) EventOption {
	return EventOption(catalog.Formerly(names...))
}

// EventCodec turns events into payloads and back. Its methods are called
// concurrently, and v is always a pointer to the event's struct. The text of its
// errors stays out of logs, as it may quote a payload; [errors.As] finds them.
type EventCodec interface {
	// ContentType is the payload's media type, such as "application/x-protobuf".
	ContentType() string
	// Marshal returns bytes that the caller may keep.
	Marshal(v any) ([]byte, error)
	// Unmarshal fills v, a zero value. It must not change data.
	Unmarshal(data []byte, v any) error
}

// Codec stores the event with c instead of JSON. c reads every version, and
// must be able to marshal and unmarshal the event's zero value.
func Codec(c EventCodec) EventOption {
	return EventOption(catalog.WithCodec(c))
}
