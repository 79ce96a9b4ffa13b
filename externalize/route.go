package externalize

import (
	"reflect"

	"github.com/modulith/modulith/externalize/internal/record"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/modules"
)

// Route sends the events of type T to a topic. T is an event, a pointer to one,
// or an interface that selects every declared event that implements it.
//
// A route to the topic of an event's annotation takes the annotation's place. A
// route to another topic adds to it. An event has one route to a topic at most.
//
// The functions are optional. They run concurrently and on every attempt, so
// they must give the same result each time, and must not change the event.
type Route[T any] struct {
	// Topic is where the records go. The default is the annotation's topic.
	Topic string

	// When leaves out the events for which it returns false.
	When func(T) bool

	// Map returns the integration event to send in place of the stored payload.
	// A []byte is sent as it is.
	Map func(T) any

	// Codec encodes what Map returns. The default is JSON.
	Codec modules.EventCodec

	// Key replaces the event's key, for the record and for the order of the
	// topic. An empty string is no key. An event from a process that lacks the
	// route gets this key in its record too, but is ordered by its own.
	Key func(T) string

	// Headers adds headers. It may replace [HeaderEvent], [HeaderVersion] and
	// [HeaderContentType], to describe what Map returns, but not [HeaderID].
	Headers func(T) map[string]string
}

// AnyRoute is a [Route] of any event type.
type AnyRoute interface {
	// Rule is the route as this module's externalizers read it.
	Rule() record.Rule
}

// Rule implements [AnyRoute].
func (r Route[T]) Rule() record.Rule {
	return record.Rule{
		Type: reflect.TypeFor[T](), Topic: r.Topic, Codec: r.Codec,
		When: untyped(r.When), Map: untyped(r.Map), Key: untyped(r.Key), Headers: untyped(r.Headers),
	}
}

func untyped[T, R any](f func(T) R) func(pointer any) R {
	if f == nil {
		return nil
	}
	return func(pointer any) R { return f(catalog.As[T](pointer)) }
}
