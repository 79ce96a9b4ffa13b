package wiring

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/cronspec"
	"github.com/modulith/modulith/internal/store"
)

// The listener that hears the alarms of all schedules. Its event is in no catalog, so no other listener can.
const (
	AlarmModule   = "modulith"
	AlarmListener = "schedules"
)

// maxCatchUp keeps a catch-up within one short transaction.
const maxCatchUp = 100_000

// Schedule is a scheduled event as it was written down.
type Schedule struct {
	Module, Name string
	Spec         string // with its zone, if it has one
	CatchUp      int
	Type         reflect.Type
	Make         func(at time.Time) any
	Event        *catalog.Event // set by Check
}

// ID is the schedule's stored name.
func (s Schedule) ID() string { return s.Module + "." + s.Name }

// Schedule adds a schedule to the module, and reports whether it is the app's first.
func (m Module) Schedule(s Schedule) (first bool) {
	s.Module = m.Name
	m.register("Schedule", func() { first, m.schedules = m.schedules == nil, append(m.schedules, s) })
	return first
}

// Scheduled returns the schedule with this id, if the app has started with one.
func (a *App) Scheduled(id string) (Schedule, bool) {
	schedules := a.plan.Load().Schedules
	i, found := slices.BinarySearchFunc(schedules, id, func(s Schedule, id string) int { return strings.Compare(s.ID(), id) })
	if !found {
		return Schedule{}, false
	}
	return schedules[i], true
}

// schedule adds the schedules to a plan.
func (a *App) schedule(plan *Plan) (problems []error) {
	plan.Schedules = slices.SortedStableFunc(slices.Values(a.schedules), func(a, b Schedule) int { return strings.Compare(a.ID(), b.ID()) })
	for i := range plan.Schedules {
		s := &plan.Schedules[i]
		faults := s.resolve(plan.Catalog)
		if i > 0 && plan.Schedules[i-1].ID() == s.ID() {
			faults = append(faults, errors.New("its id is used twice; give each schedule of a module its own name"))
		}
		for _, fault := range faults {
			problems = append(problems, fmt.Errorf("scheduled event %q: %w", s.ID(), fault))
		}
	}
	return problems
}

func (s *Schedule) resolve(events *catalog.Catalog) (faults []error) {
	if s.Type == nil {
		return []error{errors.New("it is a zero Schedule; make it with modules.Cron")}
	}
	if !plainName.MatchString(s.Name) {
		faults = append(faults, errors.New(nameRule))
	}
	if _, err := cronspec.ParseTimetable(s.Spec); err != nil {
		faults = append(faults, err)
	}
	if s.CatchUp < 1 || s.CatchUp > maxCatchUp {
		faults = append(faults, fmt.Errorf("its CatchUp is %d; use 1 to %d", s.CatchUp, maxCatchUp))
	}
	if s.Make == nil {
		faults = append(faults, errors.New("its function is nil; pass one that returns the event"))
	}
	if s.Type.Kind() == reflect.Interface {
		return append(faults, fmt.Errorf("its function returns the interface %s; return the event's own type", s.Type))
	}
	matches := events.Matching(s.Type)
	if len(matches) == 0 {
		return append(faults, fmt.Errorf("event type %s is not declared; call Declare for it", s.Type))
	}
	s.Event = matches[0]
	return faults
}

// dropAlarms deletes the alarms that rang after the last schedule left the code, and would look
// like a backlog for ever. A build with schedules that starts later sets its own.
func (a *App) dropAlarms(ctx context.Context) error {
	return a.Store.Unserialized(ctx, a.Store.DB.DB, func(q store.Querier) error {
		_, err := q.ExecContext(ctx, a.Store.SQL(`
			DELETE FROM {schema}.publication WHERE completed_at IS NULL AND listener = (
				SELECT id FROM {schema}.listener l WHERE name = $1 AND NOT EXISTS (SELECT FROM {schema}.member WHERE listener = l.id))`),
			AlarmModule+"."+AlarmListener)
		return err
	})
}
