package modulithtest

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/cronspec"
	"github.com/modulith/modulith/registry"
)

// clock is this process's copy of the time that the schema shows.
type clock struct{ micros atomic.Int64 }

func (c *clock) set(t time.Time) { c.micros.Store(t.UnixMicro()) }

// Now returns the bus's time, in UTC. It stands still until [App.Advance] moves it.
func (a *App) Now() time.Time { return time.UnixMicro(a.clock.micros.Load()).UTC() }

// clockSQL makes the schema read its time from a table, so that a move replans no statement.
// Its callers forbid sequential scans, which makes that read look costly enough to compile.
const clockSQL = `
CREATE TABLE {schema}.test_clock AS SELECT now();
CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql VOLATILE SET jit = off
RETURN (SELECT now FROM {schema}.test_clock);`

func (a *App) moveClock(to time.Time) {
	a.t.Helper()
	a.clock.set(to)
	a.exec("moving the clock", `UPDATE {schema}.test_clock SET now = $1`, a.Now())
}

// Advance moves the clock forward by d. It stops at each delayed event,
// scheduled event, retry and resubmission on the way, and lets the handlers
// come to rest there. Publications that fail don't fail the test: see [App.Wait].
//
// When ten resubmissions in a row have met only the same failures, it leaves
// out more and more of them, but never the one that gives up, nor the last.
func (a *App) Advance(d time.Duration) {
	a.t.Helper()
	a.AdvanceTo(a.Now().Add(d))
}

// AdvanceTo is like [App.Advance], up to a given time.
func (a *App) AdvanceTo(target time.Time) {
	a.t.Helper()
	if target = target.Truncate(time.Microsecond); target.Before(a.Now()) {
		a.t.Fatalf("modulithtest: the clock shows %v and can't go back to %v; start it earlier, with At", a.Now(), target.UTC())
	}
	s := a.rest()
	if s.parked {
		a.probe()
		s = a.rest()
	}
	job := a.job
	for a.Now().Before(target) {
		run := job.next(a.Now(), target, s.failures)
		stop := target
		for _, t := range []*time.Time{s.due, run} {
			if t != nil && t.Before(stop) {
				stop = *t
			}
		}
		a.moveClock(stop)
		if run != nil && run.Equal(stop) {
			job.futile++
			_, err := a.Bus.Registry().Resubmit(a.t.Context(), registry.Filter{OlderThan: job.olderThan})
			a.must("resubmitting", err)
		}
		s = a.rest()
	}
}

// failures sums up the publications that wait for resubmission.
type failures struct {
	published *time.Time // the earliest; nil if there are none
	first     *time.Time // the earliest charged failure
	newest    int64
}

// resubmission is the bus's job of that name, run by the kit's clock.
type resubmission struct {
	schedule          cron.Schedule
	olderThan, giveUp time.Duration

	newest int64 // the newest failure that it has seen
	futile int   // its runs since then
}

const faithfulRuns = 10

// takeOver copies the job's settings, and keeps the bus from running it by the real clock.
func (r *resubmission) takeOver(config *modulith.Resubmit) (err error) {
	r.olderThan, r.giveUp = cmp.Or(config.OlderThan, time.Minute), cmp.Or(config.GiveUpAfter, 72*time.Hour)
	r.schedule, err = cronspec.Parse(cmp.Or(config.Schedule, "* * * * *"))
	config.Schedule = "@every 10000h"
	return err
}

// next returns the next run that is worth making, after now and no later than target, or nil.
func (r *resubmission) next(now, target time.Time, f failures) (run *time.Time) {
	if f.published == nil {
		return nil
	} else if f.newest > r.newest {
		r.newest, r.futile = f.newest, 0
	}
	skip := 1<<min(max(0, r.futile-faithfulRuns), 30) - 1
	for t := r.schedule.Next(now.Local()); !t.IsZero() && !t.After(target); t = r.schedule.Next(t) {
		if t.Sub(*f.published) < r.olderThan {
			continue
		}
		if run = new(t); skip == 0 || f.first != nil && t.Sub(*f.first) >= r.giveUp {
			break
		}
		skip--
	}
	return run
}
