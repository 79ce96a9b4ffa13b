package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/modulith/modulith/bench/system"
)

// patience bounds every wait for something that has to happen.
const patience = 2 * time.Minute

// session is an application on its database, under measurement.
type session struct {
	system.App
	sys   system.System
	setup system.Setup
	db    database
}

func withApp(ctx context.Context, sys system.System, db database, setup system.Setup, use func(session) (figures, error)) (figures, error) {
	setup.URL = db.url
	app, err := sys.Open(ctx, setup)
	if err != nil {
		return nil, err
	}
	runtime.GC() // of the previous run's garbage
	got, err := use(session{App: app, sys: sys, setup: setup, db: db})
	return got, errors.Join(err, app.Close())
}

func (db database) count(ctx context.Context, query string) (n int64, err error) {
	err = db.QueryRow(ctx, query).Scan(&n)
	return n, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// poll reports whether the condition came true within the limit.
func poll(ctx context.Context, limit, interval time.Duration, condition func() (bool, error)) (bool, error) {
	for deadline := time.Now().Add(limit); ; {
		if done, err := condition(); done || err != nil || time.Now().After(deadline) {
			return done, err
		}
		if err := sleep(ctx, interval); err != nil {
			return false, err
		}
	}
}

// finish stops the application, and returns when the clock stopped: once the
// wanted completions were stored or, if the limit came first, once it had stopped.
// It asks the database nothing until the handlers have seen every event.
func (s session) finish(ctx context.Context, want int64, limit time.Duration) (end time.Time, whole bool, err error) {
	if whole, err = s.awaitSeen(ctx, want, limit); err != nil {
		return end, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !whole {
		err = s.Stop(ctx)
		return time.Now(), false, err
	}
	if err := s.Flush(ctx); err != nil {
		return end, true, err
	}
	if end, err = s.awaitStored(ctx); err != nil {
		return end, true, err
	}
	return end, true, s.Stop(ctx)
}

const pollInterval = 4 * time.Millisecond

func (s session) awaitSeen(ctx context.Context, want int64, limit time.Duration) (bool, error) {
	return poll(ctx, limit, pollInterval, func() (bool, error) {
		seen, err := s.Seen()
		return seen >= want, err
	})
}

// awaitStored returns the moment at which nothing was incomplete.
func (s session) awaitStored(ctx context.Context) (end time.Time, _ error) {
	stored, err := poll(ctx, patience, pollInterval, func() (bool, error) {
		end = time.Now() // the query's snapshot is of this moment, however long it takes
		var incomplete bool
		err := s.db.QueryRow(ctx, s.sys.Incomplete).Scan(&incomplete)
		return !incomplete, err
	})
	if !stored {
		return end, errors.Join(errors.New("every event was handled, but not every completion was stored"), err)
	}
	return end, nil
}

// audit is what a run left behind.
type audit struct {
	want, stored, arrived int64
	whole                 bool // the run was not cut short
}

func (a audit) check() error {
	switch {
	case a.stored > a.arrived:
		return fmt.Errorf("%d publications are stored as complete, but only %d arrived", a.stored, a.arrived)
	case a.arrived > a.want || a.whole && a.stored != a.want:
		return fmt.Errorf("of %d publications, %d arrived and %d are stored as complete", a.want, a.arrived, a.stored)
	}
	return nil
}

// verify returns how many completions were stored since there were before of
// them, and checks those against what arrived.
func (s session) verify(ctx context.Context, before, want int64, whole bool) (int64, error) {
	stored, err := s.db.count(ctx, s.sys.Completed)
	if err != nil {
		return 0, err
	}
	a := audit{want: want, stored: stored - before, whole: whole}
	if a.arrived, err = s.arrived(ctx); err != nil {
		return 0, err
	}
	return a.stored, a.check()
}

// arrived counts distinct events where their effect lands.
func (s session) arrived(ctx context.Context) (int64, error) {
	if topic, ok := s.App.(topicWatcher); ok {
		return topic.distinct(ctx)
	}
	if s.setup.Work == system.InsertTx || s.setup.Work == system.InsertBatch {
		return s.db.count(ctx, "SELECT count(DISTINCT order_id) FROM ledger")
	}
	return s.Seen()
}
