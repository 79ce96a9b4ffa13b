package listener

import (
	"reflect"
	"slices"
	"time"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// Option changes a listener. A bad one fails the bus's Start.
type Option struct{ apply func(*wiring.Listener) }

const maxCount = 10000

// Concurrency sets how many handlers of this listener run at once on each
// instance, from 1 to 10,000. The default is 16. The bus's Workers bound it
// too, and for a transactional listener so does half of the connection pool.
func Concurrency(n int) Option {
	return Option{func(l *wiring.Listener) {
		if l.Concurrency = n; n < 1 || n > maxCount {
			l.Problem("Concurrency is %d; use 1 to %d", n, maxCount)
		}
	}}
}

// BatchSize sets the most events that an [OnBatch] handler gets at once, from
// 1 to 10,000. The default is 500.
func BatchSize(n int) Option {
	return Option{func(l *wiring.Listener) {
		switch {
		case l.Batch == 0:
			l.Problem("BatchSize is for OnBatch; remove it")
		case n < 1 || n > maxCount:
			l.Problem("BatchSize is %d; use 1 to %d", n, maxCount)
		default:
			l.Batch = n
		}
	}}
}

// Timeout sets when an attempt's context is cancelled. The default is 5
// minutes. If an [On] handler then does not return, the attempt fails and its
// worker moves on, but the event is not tried again until it has returned.
func Timeout(d time.Duration) Option {
	const longest = 365 * 24 * time.Hour
	return Option{func(l *wiring.Listener) {
		if l.Timeout = min(d, longest); d < time.Millisecond {
			l.Problem("Timeout is %v; use a millisecond or more, such as 30*time.Second", d)
		}
	}}
}

// Retry sets the waits before the quick retries, which vary by a tenth. The
// default is 0.1, 1 and 5 seconds. With no delays there is no quick retry.
// After the last, the event waits for resubmission, which also cuts a long wait
// short. To wait for certain, return [RetryAfter].
func Retry(delays ...time.Duration) Option {
	delays = slices.Clone(delays)
	return Option{func(l *wiring.Listener) {
		if l.Retry = delays; slices.ContainsFunc(delays, func(d time.Duration) bool { return d < 0 }) {
			l.Problem("Retry has a negative delay; use zero or more")
		}
	}}
}

// When limits the listener to events that meet a condition, which must depend
// on the event alone. A publisher that has this code writes no row for the
// others. It is checked again at delivery, for publishers that lack it.
func When[E any](condition func(event E) bool) Option {
	return Option{func(l *wiring.Listener) {
		if condition == nil {
			l.Problem("its When is nil; pass a function")
		}
		l.Conditions = append(l.Conditions, wiring.Condition{
			Type:  reflect.TypeFor[E](),
			Holds: func(_ *catalog.Event, pointer any) bool { return condition(catalog.As[E](pointer)) },
		})
	}}
}

// Unordered lets events of one key run at once, and overtake one that fails.
func Unordered() Option {
	return Option{func(l *wiring.Listener) { l.Unordered = true }}
}

// Formerly names what the listener used to be called, as "name" in the same
// module or as "module.name". It keeps their publications and their order, and
// can run beside builds that still use the old name.
func Formerly(ids ...string) Option {
	ids = slices.Clone(ids)
	return Option{func(l *wiring.Listener) { l.Formerly = append(l.Formerly, ids...) }}
}
