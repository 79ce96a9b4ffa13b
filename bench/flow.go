package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/modulith/modulith/bench/report"
	"github.com/modulith/modulith/bench/system"
)

// flowTrial publishes from business transactions while the listeners run.
func flowTrial(name string, setup system.Setup, load system.Load) *trial {
	setup.Pace = cmp.Or(setup.Pace, system.Flow)
	return emptyTrial(name, setup, func(ctx context.Context, o options, s session) (figures, error) { return s.flow(ctx, o, load) })
}

// emptyTrial measures an application that has no backlog.
func emptyTrial(name string, setup system.Setup, measure func(context.Context, options, session) (figures, error)) *trial {
	return &trial{name: name, run: func(ctx context.Context, l *lab, sys system.System) (figures, error) {
		return l.fresh(ctx, sys, setup, system.Backlog{}, func(db database) (figures, error) {
			return withApp(ctx, sys, db, setup, func(s session) (figures, error) { return measure(ctx, l.opts, s) })
		})
	}}
}

// settle starts the application and lets it come to rest. The library's
// instances need a few beats to share the keys.
func (s session) settle(ctx context.Context, o options) error {
	if err := s.Start(ctx); err != nil {
		return err
	}
	if s.sys.Name == lib && s.setup.Instances > 1 {
		return sleep(ctx, o.lasting(2500*time.Millisecond))
	}
	return sleep(ctx, 100*time.Millisecond)
}

// warmUp runs a flat-out load for a moment, so that each connection has its statements and
// caches, as in an application that has been up for a while. It returns the number of events.
func (s session) warmUp(ctx context.Context, o options, load system.Load) (int64, error) {
	if load.Interval > 0 { // a paced load leaves out its first events instead
		return 0, nil
	}
	load.Duration = o.lasting(700 * time.Millisecond)
	events, err := s.Publish(ctx, load)
	if err != nil {
		return 0, err
	}
	if _, err := s.awaitSeen(ctx, events*int64(max(s.setup.Listeners, 1)), patience); err != nil {
		return 0, err
	}
	_, err = s.awaitStored(ctx)
	return events, err
}

// flow runs the clock from the first transaction to the last stored completion.
func (s session) flow(ctx context.Context, o options, load system.Load) (figures, error) {
	const walPosition = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
	before, err := s.db.count(ctx, s.sys.Completed)
	if err != nil {
		return nil, err
	}
	if err := s.settle(ctx, o); err != nil {
		return nil, err
	}
	warm, err := s.warmUp(ctx, o, load)
	if err != nil {
		return nil, err
	}
	walBefore, err := s.db.count(ctx, walPosition)
	if err != nil {
		return nil, err
	}

	began := time.Now()
	events, err := s.Publish(ctx, load)
	if err != nil {
		return nil, err
	}
	published, want := time.Now(), (warm+events)*int64(max(s.setup.Listeners, 1))
	end, _, err := s.finish(ctx, want, patience)
	if err != nil {
		return nil, err
	}

	walAfter, err := s.db.count(ctx, walPosition)
	if err != nil {
		return nil, err
	}
	if _, err := s.verify(ctx, before, want, true); err != nil {
		return nil, err
	}
	got := figures{rate: float64(events) / end.Sub(began).Seconds(), walBytes: float64(walAfter-walBefore) / float64(events)}
	if !s.setup.Timed {
		return got, nil
	}
	return got, s.addLatencies(got, end.Sub(published))
}

// addLatencies leaves the first twentieth out of the percentiles: those events
// pay for preparing each connection's statements.
func (s session) addLatencies(got figures, catchUp time.Duration) error {
	latencies, err := s.Latencies()
	if err != nil {
		return err
	}
	var all report.Sample
	for _, latency := range latencies {
		all = append(all, milliseconds(latency))
	}
	warm := all[len(all)/20:]
	got[p50], got[p99] = warm.Percentile(50), warm.Percentile(99)
	// An event waits for as long as the backlog ahead of it took to build up.
	got[backlogSeconds] = max(all.Percentile(100)/1000, catchUp.Seconds())
	return nil
}

// snapshotTrial is a flow during which no dead row can be cleaned up.
func snapshotTrial(load system.Load) *trial {
	setup := system.Setup{Work: system.Nothing, Pace: system.Flow, Timed: true}
	t := emptyTrial("snapshot", setup, func(ctx context.Context, o options, s session) (figures, error) {
		holder, err := pgx.Connect(ctx, s.db.url)
		if err != nil {
			return nil, err
		}
		defer holder.Close(ctx)
		if _, err := holder.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM orders"); err != nil {
			return nil, err
		}
		got, err := s.flow(ctx, o, load)
		if err != nil {
			return nil, err
		}
		visible, err := database{Conn: holder}.count(ctx, "SELECT count(*) FROM orders")
		if visible > 0 {
			err = errors.New("the snapshot was not held")
		}
		return got, err
	})
	t.long = true
	return t
}

// statementCounter counts what a pool sends, BEGIN and COMMIT included.
type statementCounter struct{ atomic.Int64 }

func (c *statementCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*statementCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// idleTrial counts the statements of an instance that has nothing to do.
func idleTrial(o options) *trial {
	counter := &statementCounter{}
	setup := system.Setup{Work: system.Nothing, Listeners: 200, Tracer: counter}
	return emptyTrial("idle", setup, func(ctx context.Context, _ options, s session) (figures, error) {
		counter.Store(0)
		if err := errors.Join(s.Start(ctx), sleep(ctx, o.lasting(time.Second))); err != nil {
			return nil, err
		}
		if counter.Swap(0) == 0 {
			return nil, fmt.Errorf("%s started without a statement that the counter saw", s.sys.Name)
		}
		began := time.Now()
		err := sleep(ctx, o.lasting(2*time.Second))
		return figures{rate: float64(counter.Load()) / time.Since(began).Seconds()}, err
	})
}
