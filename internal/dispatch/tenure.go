package dispatch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modulith/modulith/internal/store"
)

const (
	sweepEvery   = 200 * time.Millisecond
	sweepSoonest = 4 * time.Millisecond   // under traffic, when no notification can arrive
	beatSoonest  = 100 * time.Millisecond // while shards are moving
	windUp       = 100 * time.Millisecond // for a cancelled handler to return
)

// A tenure is one lease. Nothing that was read under it outlives it.
type tenure struct {
	*Dispatcher
	id    int64
	pumps map[int]*pump
	began time.Time
	safe  atomic.Int64 // how long after began the lease certainly lasts

	ctx      context.Context // ends with the lease
	end      context.CancelFunc
	attempts context.Context // ends with the lease, or at Stop's deadline
	lapse    *time.Timer

	beatNow, sweepNow signal
	quieter           signal        // a pump has run out of workers or outcomes
	drained           chan struct{} // closed when a stop has nothing left to wait for

	beats    int64
	snapshot string
}

func (d *Dispatcher) enter(ctx context.Context) (*tenure, error) {
	t := &tenure{
		Dispatcher: d, id: rand.Int64(), pumps: map[int]*pump{},
		beatNow: newSignal(), sweepNow: newSignal(), quieter: newSignal(), drained: make(chan struct{}),
	}
	ids := make([]int, len(d.listeners))
	for i, l := range d.listeners {
		ids[i] = l.ID
	}
	err := d.onLeaseConn(ctx, d.patience(), func(ctx context.Context, conn *sql.Conn) error {
		t.began = time.Now()
		return d.Store.Enter(ctx, conn, t.id, d.Lease, ids)
	})
	if err != nil {
		d.dropLeaseConn()
		return nil, fmt.Errorf("taking a lease: %w", err)
	}
	return t, nil
}

// valid reports whether the lease still holds by this process's clock. After
// a freeze, a worker can get here before the lapse timer fires.
func (t *tenure) valid(now time.Time) bool { return now.Sub(t.began) < time.Duration(t.safe.Load()) }

// renewed notes a lease that the database granted some time after asked. The
// margin lets handlers see their cancellation before anybody else can start.
func (t *tenure) renewed(asked time.Time) {
	until := asked.Add(t.Lease * 9 / 10)
	t.safe.Store(int64(until.Sub(t.began)))
	t.lapse.Reset(time.Until(until))
}

func (t *tenure) run() {
	t.ctx, t.end = context.WithCancel(t.Dispatcher.ctx)
	attempts, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(t.handlers, cancel)()
	t.attempts = attempts
	t.lapse = time.AfterFunc(t.Lease, t.end)
	defer t.lapse.Stop()
	t.renewed(t.began)

	for i := range t.listeners {
		t.pumps[t.listeners[i].ID] = newPump(t, &t.listeners[i], t.claims[i])
	}
	var loops sync.WaitGroup
	for _, p := range t.pumps {
		loops.Go(p.read)
		loops.Go(p.settle)
	}
	t.tenure.Store(t)
	loops.Go(t.stopWhenAsked)

	t.keep()
	t.end()
	if !isClosed(t.stopping) {
		t.Logger.Warn("modulith: the lease was lost; running handlers are cancelled and their events will be delivered again")
	}
	// A crash of the database ends a lease early. Handlers may use the rest of its time to return.
	ctx, stop := context.WithDeadline(t.handlers, t.began.Add(time.Duration(t.safe.Load())))
	t.await(ctx, (*pump).unstaffed)
	stop()
	t.dismissWorkers()
	loops.Wait()
	t.leave()
}

// keep beats and sweeps until the tenure ends.
func (t *tenure) keep() {
	t.sweep() // for a bookmark from before any shard was read
	beat, sweep := time.NewTimer(0), time.NewTimer(sweepEvery)
	pace := sweepEvery
	for t.ctx.Err() == nil {
		select {
		case <-t.ctx.Done():
		case <-t.drained:
			t.beat() // for the last of the throughput figures
			return
		case <-t.beatNow:
			beat.Reset(0)
		case <-t.sweepNow:
			sweep.Reset(0)
		case <-beat.C:
			beat.Reset(t.beat())
		case <-sweep.C:
			if pace = min(2*pace, sweepEvery); t.sweep() && !t.listening.Load() {
				pace = sweepSoonest
			}
			sweep.Reset(pace)
		}
	}
}

// beat renews the lease and moves shards, and returns how long to wait before the next.
func (t *tenure) beat() time.Duration {
	t.beats++
	beat := store.Beat{Instance: t.id, Number: t.beats, Lease: t.Lease, Staying: !isClosed(t.stopping)}
	sent := make(map[int]store.Shards, len(t.pumps))
	for id, p := range t.pumps {
		keep, tally := p.report()
		sent[id] = keep
		beat.Listeners, beat.Keep = append(beat.Listeners, id), append(beat.Keep, keep)
		beat.Completed, beat.Failed = append(beat.Completed, tally.Completed), append(beat.Failed, tally.Failed)
	}
	var shares []store.Share
	asked := time.Now()
	err := t.onLeaseConn(t.ctx, t.Lease/2, func(ctx context.Context, conn *sql.Conn) (err error) {
		shares, err = t.Store.Beat(ctx, conn, beat)
		return err
	})
	if t.failed("renewing the lease", err) {
		return 0
	}
	t.renewed(asked)
	next := min(time.Second, t.Lease/5)
	for _, share := range shares {
		t.pumps[share.Listener].take(share, share.Shards&^sent[share.Listener])
		if share.Uneven {
			next = min(next, beatSoonest)
		}
	}
	return next
}

// sweep wakes the pumps that have something to read, and reports whether any had new rows.
func (t *tenure) sweep() (fresh bool) {
	var sweep store.Sweep
	err := t.onLeaseConn(t.ctx, t.Lease/3, func(ctx context.Context, conn *sql.Conn) (err error) {
		sweep, err = t.Store.Sweep(ctx, conn, t.id, t.snapshot)
		return err
	})
	if t.failed("polling", err) {
		t.snapshot = "" // what happened since may be too much to look through, so the next sweep starts afresh
		return false
	}
	t.snapshot = sweep.Snapshot
	if sweep.DelayedDue {
		t.promote.raise()
	}
	for _, news := range sweep.News {
		t.pumps[news.Listener].hear(news)
		fresh = fresh || news.Fresh
	}
	return fresh
}

// failed deals with a statement's error, if there is one.
func (t *tenure) failed(doing string, err error) bool {
	if errors.Is(err, store.ErrLeaseLost) {
		t.end()
	} else if err != nil {
		t.trouble(t.ctx, doing, err)
	}
	return err != nil
}

// stopWhenAsked hands every shard over at once, lets running handlers finish
// under the lease, and ends the tenure when their outcomes are stored.
func (t *tenure) stopWhenAsked() {
	select {
	case <-t.ctx.Done():
		return
	case <-t.stopping:
	}
	for _, p := range t.pumps {
		p.take(store.Share{}, 0)
	}
	t.await(t.attempts, (*pump).unstaffed)
	t.dismissWorkers()
	t.await(t.ctx, (*pump).settled)
	close(t.drained)
}

// dismissWorkers gives cancelled handlers a moment to return, and abandons those that don't.
func (t *tenure) dismissWorkers() {
	ctx, cancel := context.WithTimeout(t.Dispatcher.ctx, windUp)
	defer cancel()
	t.await(ctx, (*pump).unstaffed)
	for _, p := range t.pumps {
		p.dismiss()
	}
}

// await waits until every pump meets a condition, or ctx ends.
func (t *tenure) await(ctx context.Context, condition func(*pump) bool) {
	for _, p := range t.pumps {
		for !condition(p) && ctx.Err() == nil {
			t.quieter.waitAtMost(ctx, windUp)
		}
	}
}

// leave frees the shards now, and tells the next owner that there was no
// crash. If the database can't be reached in time, the lease runs out instead.
func (t *tenure) leave() {
	ctx, cancel := context.WithTimeout(t.Dispatcher.ctx, t.Lease)
	defer cancel()
	for left := false; ctx.Err() == nil; sleep(ctx, windUp/5) {
		_ = t.onLeaseConn(ctx, t.Lease/2, func(ctx context.Context, conn *sql.Conn) (err error) {
			left, err = t.Store.Leave(ctx, conn, t.id)
			return err
		})
		if left {
			return
		}
	}
}
