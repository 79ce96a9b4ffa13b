package cronspec

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Timetable gives the ticks of a schedule, the same whenever it is asked. robfig/cron alone counts
// "@every" from the process's start, so a daily job would never run beside daily restarts.
//
// A schedule that names hours goes by the wall clock: times that a change of the clocks skips
// fire once, at the change, and times that it repeats fire only the first time. A schedule for
// every hour goes by elapsed time. robfig/cron alone would drop the first and double the second.
type Timetable struct {
	Zone *time.Location

	every time.Duration     // of "@every"
	wall  cron.SpecSchedule // otherwise; it reads wall-clock times as if they were UTC
}

// ParseTimetable is [Parse] for a schedule that instances share: its zone is UTC unless it names another.
func ParseTimetable(spec string) (*Timetable, error) {
	if strings.Count(strings.ToUpper(spec), "TZ=") > 1 {
		return nil, fmt.Errorf("schedule %q: it names two zones; keep one", spec)
	}
	t, err := Parse(spec)
	if err != nil {
		return nil, err
	}
	t.Zone = time.UTC
	if _, zone, named := strings.Cut(strings.Fields(spec)[0], "="); named {
		if t.Zone, err = time.LoadLocation(zone); err != nil || zone == "" || t.Zone == time.Local {
			return nil, fmt.Errorf(`schedule %q: its zone is not the same on every machine; name one, such as "Europe/Paris"`, spec)
		}
	}
	return t, nil
}

// Next returns the first tick later than after, or the zero time if there is none for years.
func (t *Timetable) Next(after time.Time) time.Time {
	if t.every > 0 {
		return after.Truncate(t.every).Add(t.every).In(t.Zone)
	}
	const everyHour = 1<<24 - 1
	namesHours := t.wall.Hour&everyHour != everyHour
	// Each turn looks at one stretch of time in which the zone's offset stays the same.
	for from := after.Add(1).In(t.Zone); ; {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) { // on the last day of a leap year, past the zone's table
			end = from.Add(24 * time.Hour)
		}
		earliest := from.Add(offset(from))
		if namesHours && !start.IsZero() {
			// The wall clock stood here just before the stretch began.
			if reached := start.Add(offset(start.Add(-1))); from.Equal(start) || reached.After(earliest) {
				earliest = reached
			}
		}
		wall := t.wall.Next(earliest.Add(-1).UTC())
		if wall.IsZero() {
			return wall
		}
		if tick := wall.Add(-offset(from)); tick.Before(from) { // it was skipped
			return from
		} else if end.IsZero() || tick.Before(end) {
			return tick.In(t.Zone)
		}
		from = end
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last n ticks that are later than after and no later than until, oldest
// first, and whether there were more. It looks back only about as far as those n lie.
func (t *Timetable) Latest(n int, after, until time.Time) (ticks []time.Time, more bool) {
	for back := time.Minute; ; back *= 2 {
		from := after
		if until.Sub(after)/2 > back {
			from = until.Add(-back)
		}
		ticks = ticks[:0]
		for tick := t.Next(from); !tick.IsZero() && !tick.After(until); tick = t.Next(tick) {
			ticks = append(ticks, tick)
		}
		if len(ticks) > n || from.Equal(after) {
			return slices.Clone(ticks[max(0, len(ticks)-n):]), len(ticks) > n
		}
	}
}
