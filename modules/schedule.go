package modules

import (
	"reflect"
	"strings"
	"time"

	"github.com/modulith/modulith/internal/schedule"
	"github.com/modulith/modulith/internal/wiring"
)

// Schedule is an event that is published by the calendar. Make one with [Cron],
// and pass it to [Module.Schedule].
type Schedule wiring.Sealed[wiring.Schedule]

// ScheduleOption changes a [Schedule].
type ScheduleOption struct{ apply func(*wiring.Schedule) }

// Cron returns a schedule that publishes event(at) for each tick of spec,
// exactly once however many instances run. at is the tick's own time, in the
// schedule's zone, even if it is published late. E is a declared event type or a
// pointer to one. event may be called again for a tick, so it should do nothing else.
//
// spec has five fields, or six with seconds first, or is a descriptor such as
// "@daily" or "@every 15m". It is read in UTC unless [Zone] says otherwise.
//
// A schedule counts from the first start that has it, and is stored as the
// module's name, a dot and name. That is also the key of an event which has none
// of its own, so listeners get the ticks in order.
func Cron[E any](name, spec string, event func(at time.Time) E, options ...ScheduleOption) Schedule {
	s := wiring.Schedule{Name: name, Spec: strings.Join(strings.Fields(spec), " "), CatchUp: 1000, Type: reflect.TypeFor[E]()}
	if event != nil {
		s.Make = func(at time.Time) any { return event(at) }
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&s)
		}
	}
	return Schedule(wiring.Seal(s))
}

// Zone reads the schedule in a time zone, such as "Europe/Berlin".
//
// If the schedule names hours, a time that a change of the clocks skips fires
// at the change, and one that it repeats fires only the first time. A schedule
// for every hour fires in each hour that passes.
func Zone(name string) ScheduleOption {
	return ScheduleOption{func(s *wiring.Schedule) { s.Spec = "CRON_TZ=" + strings.TrimSpace(name) + " " + s.Spec }}
}

// CatchUp is how many ticks are published, oldest first, after a time in which
// no instance ran: the latest n, from 1 to 100,000. If more were missed, a
// warning says which were left out. The default is 1,000.
func CatchUp(n int) ScheduleOption {
	return ScheduleOption{func(s *wiring.Schedule) { s.CatchUp = n }}
}

// Schedule adds scheduled events to the module. Mistakes fail the bus's Start.
// It panics if the bus has started.
func (m *Module) Schedule(schedules ...Schedule) {
	for _, s := range schedules {
		schedule.Add(wiring.Open(*m), wiring.Open(s))
	}
}
