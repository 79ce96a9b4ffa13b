package main

import (
	"context"
	"fmt"
	"time"

	"github.com/modulith/modulith/bench/system"
)

// drainTrial starts an application on a backlog, and stops it at the limit.
func drainTrial(name string, setup system.Setup, backlog system.Backlog, limit time.Duration) *trial {
	setup.Pace = system.Drain
	return &trial{name: name, run: func(ctx context.Context, l *lab, sys system.System) (figures, error) {
		limit := limit
		if sys.Name == watermill && setup.Work != system.InsertTx {
			limit = patience // it speeds up as the backlog shrinks, and a cut would waste a batch that it has read
		}
		return withBroker(ctx, sys, setup, func(sys system.System, setup system.Setup) (figures, error) {
			return l.fresh(ctx, sys, setup, backlog, func(db database) (figures, error) {
				return withApp(ctx, sys, db, setup, func(s session) (figures, error) { return s.drain(ctx, backlog.Events, limit) })
			})
		})
	}}
}

// drain runs the clock from before the application's start.
func (s session) drain(ctx context.Context, events int, limit time.Duration) (figures, error) {
	before, err := s.db.count(ctx, s.sys.Completed)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	starting := time.Since(began)
	end, whole, err := s.finish(ctx, int64(events), limit)
	if err != nil {
		return nil, err
	}
	stored, err := s.verify(ctx, before, int64(events), whole || limit >= patience)
	return figures{rate: float64(stored) / end.Sub(began).Seconds(), startMillis: milliseconds(starting)}, err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// recoveryTrial resubmits events that each failed under a key of their own.
func recoveryTrial(events int) *trial {
	return drainTrial(fmt.Sprint("recovery-", events), system.Setup{Work: system.Nothing, Resubmit: true}, system.Backlog{Events: events}, patience)
}

// failAll lets every event of the library's backlog fail.
func failAll(ctx context.Context, sys system.System, db database, events int) error {
	_, err := withApp(ctx, sys, db, system.Setup{Work: system.FailAll}, func(s session) (figures, error) {
		if err := s.Start(ctx); err != nil {
			return nil, err
		}
		var failed int64
		done, err := poll(ctx, patience, 250*time.Millisecond, func() (_ bool, err error) {
			failed, err = db.count(ctx, "SELECT count(*) FROM modulith.publication WHERE state = 'failed'")
			return failed == int64(events), err
		})
		if err == nil && !done {
			err = fmt.Errorf("only %d of %d events had failed after %s", failed, events, patience)
		}
		return nil, err
	})
	return err
}

// instancesTrial drains with slow handlers. The clock starts once the
// instances have had time to share the keys.
func instancesTrial(o options, instances int) *trial {
	setup := system.Setup{Work: system.Sleep, Pace: system.Drain, Instances: instances}
	backlog := system.Backlog{Events: max(o.count(200_000), 10_000)}
	measure := func(ctx context.Context, s session) (figures, error) {
		if err := s.settle(ctx, o); err != nil {
			return nil, err
		}
		began := time.Now()
		early, err := s.db.count(ctx, s.sys.Completed)
		if err != nil {
			return nil, err
		}
		end, whole, err := s.finish(ctx, int64(backlog.Events), o.lasting(2*time.Second))
		if err != nil {
			return nil, err
		}
		stored, err := s.verify(ctx, 0, int64(backlog.Events), whole)
		return figures{rate: float64(stored-early) / end.Sub(began).Seconds()}, err
	}
	return &trial{name: fmt.Sprint("instances-", instances), run: func(ctx context.Context, l *lab, sys system.System) (figures, error) {
		return l.fresh(ctx, sys, setup, backlog, func(db database) (figures, error) {
			return withApp(ctx, sys, db, setup, func(s session) (figures, error) { return measure(ctx, s) })
		})
	}}
}
