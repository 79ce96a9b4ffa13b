package inbox

import (
	"reflect"
	"strings"
	"time"
)

// Option sets up a [Consumer].
type Option func(*settings)

type settings struct {
	accepted  []accepted
	ignored   []string
	retention time.Duration
}

type accepted struct {
	typ   reflect.Type
	names []string
}

// Event takes the records whose "event-name" header is one of names as the
// declared event T. Without names, it takes T's own and former names. Records
// without that header are taken too, if T is the consumer's only event.
func Event[T any](names ...string) Option {
	return func(s *settings) { s.accepted = append(s.accepted, accepted{reflect.TypeFor[T](), trimmed(names)}) }
}

// Ignore acknowledges and drops the records with these event names. A name that
// is neither taken nor ignored is rejected, so that no new event is lost unseen.
func Ignore(names ...string) Option {
	return func(s *settings) { s.ignored = append(s.ignored, trimmed(names)...) }
}

// Retention sets how long ids are remembered. It must be longer than the bus's
// Resubmit.GiveUpAfter, and should be longer than the topic's retention. The
// default is 30 days, or twice GiveUpAfter if that is longer. It may be modulith.Forever.
func Retention(d time.Duration) Option { return func(s *settings) { s.retention = d } }

func trimmed(names []string) (clean []string) {
	for _, name := range names {
		clean = append(clean, strings.TrimSpace(name))
	}
	return clean
}
