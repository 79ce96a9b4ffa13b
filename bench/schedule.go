package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/modulith/modulith/bench/system"
)

// schedule lists the runs that the rows need. The systems take turns at each
// trial, and each round begins with a different one.
func schedule(rows []row, o options) (runs []entry) {
	var trials []*trial
	systems := map[*trial][]string{}
	for _, s := range sources(rows) {
		if !slices.Contains(o.systems, s.system) || slices.Contains(systems[s.trial], s.system) {
			continue
		}
		if len(systems[s.trial]) == 0 {
			trials = append(trials, s.trial)
		}
		systems[s.trial] = append(systems[s.trial], s.system)
	}
	// Long trials come last, so that their gigabytes of writes disturb no peer.
	for _, long := range []bool{false, true} {
		rounds := o.rounds
		if long {
			rounds = o.longRounds
		}
		for round := range rounds {
			for _, t := range trials {
				for i := 0; t.long == long && i < len(systems[t]); i++ {
					runs = append(runs, entry{t, systems[t][(i+round)%len(systems[t])]})
				}
			}
		}
	}
	return runs
}

func sources(rows []row) (all []source) {
	for _, r := range rows {
		for _, s := range r.cells {
			all = append(all, s)
			if s.minus != nil {
				all = append(all, *s.minus)
			}
		}
		for _, g := range r.goals {
			all = append(all, g.against...)
		}
	}
	return all
}

// measure goes on after a failed run, and returns every failure at the end.
func measure(ctx context.Context, l *lab, rows []row) (_ results, failures error) {
	r := results{rounds: map[entry][]figures{}, failed: map[entry]bool{}}
	runs := schedule(rows, l.opts)
	if slices.ContainsFunc(runs, func(e entry) bool { return e.system == spring }) {
		fmt.Fprintln(l.log, "building Spring's application and warming it up")
		if err := l.startSpring(ctx); err != nil {
			return r, err
		}
	}
	for i, e := range runs {
		if r.failed[e] {
			continue
		}
		if ctx.Err() != nil {
			return r, errors.Join(failures, ctx.Err())
		}
		fmt.Fprintf(l.log, "[%3d/%d] %-22s %-10s", i+1, len(runs), e.trial.name, e.system)
		began := time.Now()
		got, err := l.runLabelled(ctx, e)
		if err != nil {
			r.failed[e] = true
			failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", e.trial.name, e.system, err))
			fmt.Fprintln(l.log, " FAILED:", err)
			continue
		}
		r.rounds[e] = append(r.rounds[e], got)
		fmt.Fprintf(l.log, "%5.1f s %s\n%s", time.Since(began).Seconds(), got, l.statements.String())
		l.statements.Reset()
	}
	return r, failures
}

func (l *lab) runLabelled(ctx context.Context, e entry) (got figures, err error) {
	pprof.Do(ctx, pprof.Labels("trial", e.trial.name, "system", e.system), func(ctx context.Context) {
		got, err = e.trial.run(ctx, l, l.systems[e.system])
	})
	return got, err
}

func (f figures) String() string {
	var out strings.Builder
	for _, m := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&out, " %s=%.2f", m, f[m])
	}
	return out.String()
}

// startSpring starts the JVM, and has it compile every path that is measured.
func (l *lab) startSpring(ctx context.Context) (err error) {
	if l.jvm, err = system.StartJVM(ctx, "spring"); err != nil {
		return err
	}
	l.systems[spring] = l.jvm.System()
	o := l.opts
	backlog := system.Backlog{Events: o.count(200_000)}
	for _, t := range []*trial{
		drainTrial("warm-up", system.Setup{Work: system.Kafka}, backlog, o.lasting(6*time.Second)),
		drainTrial("warm-up", system.Setup{Work: system.InsertTx}, backlog, o.lasting(4*time.Second)),
		flowTrial("warm-up", system.Setup{Work: system.Nothing, Listeners: 3}, o.flatOut(2*time.Second)),
		flowTrial("warm-up", system.Setup{Work: system.Nothing, Timed: true}, o.flatOut(8*time.Second)),
	} {
		if _, err := t.run(ctx, l, l.systems[spring]); err != nil {
			return fmt.Errorf("warm Spring up: %w", err)
		}
	}
	l.statements.Reset()
	return nil
}
