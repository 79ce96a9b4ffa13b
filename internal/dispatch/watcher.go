package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/modulith/modulith/internal/store"
)

const (
	// The pause before a look grows with the number of transactions that the last one found ended.
	// So a quiet system delivers at once, and a busy one reads and settles in large batches.
	minPause, pausePerEnd, maxPause = 50 * time.Microsecond, time.Millisecond, 25 * time.Millisecond
	// A transaction that stays open is looked at less and less often, and then left to the sweep.
	slowestLook, longestWatch = 50 * time.Millisecond, time.Minute
	// Readers await a transaction only if it has few listeners, and transactions are this far apart.
	fewReceipts, quietGap = 4, 3 * time.Millisecond
)

// The watcher learns when this process's publishing transactions end, and has
// their listeners woken. bun has no after-commit callback, so it looks at the
// database's snapshot until that shows the end.
//
// On a quiet system it also wakes them before the commit. Their readers then
// await it inside the database, which saves the look and a round trip.
type watcher struct {
	d    *Dispatcher
	wake signal

	mu     sync.Mutex
	open   map[writing]written
	early  []store.Receipt // to be announced before their commit
	lookAt time.Time
	pause  time.Duration

	lastXID  uint64
	lastSeen time.Time
	gap      time.Duration // between transactions, as a moving average
	lengthy  bool          // the last one to end stayed open for longer than a reader waits
}

// A writing is all that one transaction records for one listener, however many statements that takes.
type writing struct {
	listener int
	xid      uint64
}

type written struct {
	shards store.Shards
	last   time.Time
}

func newWatcher(d *Dispatcher) *watcher {
	return &watcher{d: d, wake: newSignal(), open: map[writing]written{}, lookAt: time.Now().Add(forever), pause: minPause, gap: 2 * quietGap}
}

// watch takes the receipts of one statement.
func (w *watcher) watch(receipts []store.Receipt, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range receipts {
		key := writing{r.Listener, r.XID}
		w.open[key] = written{w.open[key].shards | r.Shards, now}
	}
	if xid := receipts[0].XID; xid != w.lastXID {
		w.gap += (min(now.Sub(w.lastSeen), 4*quietGap) - w.gap) / 8
		w.lastXID, w.lastSeen = xid, now
	}
	lookAt := now.Add(w.pause)
	if w.gap >= quietGap && !w.lengthy && len(w.early)+len(receipts) <= fewReceipts {
		w.early, lookAt = append(w.early, receipts...), now.Add(store.Awaited)
		w.wake.raise()
	}
	if lookAt.Before(w.lookAt) {
		w.lookAt = lookAt
		w.wake.raise()
	}
}

func (w *watcher) run() {
	for ctx := w.d.ctx; ctx.Err() == nil; {
		var err error
		if early, lookAt := w.plan(); len(early) > 0 {
			err = w.d.announce(early)
		} else if wait := time.Until(lookAt); wait > 0 {
			w.wake.waitAtMost(ctx, wait)
		} else {
			err = w.look()
		}
		if err != nil {
			w.d.trouble(ctx, "watching for commits", err)
		}
	}
}

func (w *watcher) plan() (early []store.Receipt, lookAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	early, w.early = w.early, nil
	return early, w.lookAt
}

func (w *watcher) look() error {
	var snapshot store.Snapshot
	err := w.d.statement(w.d.ctx, func(ctx context.Context) (err error) {
		snapshot, err = w.d.Store.Snapshot(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return w.d.announce(w.forget(snapshot, time.Now()))
}

// forget returns the receipts of the transactions that have ended, and sets the time of the next look.
func (w *watcher) forget(snapshot store.Snapshot, now time.Time) (receipts []store.Receipt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended, next := map[uint64]bool{}, forever
	for key, rows := range w.open {
		if age := now.Sub(rows.last); snapshot.Finished(key.xid) || age > longestWatch {
			receipts = append(receipts, store.Receipt{Listener: key.listener, XID: key.xid, Shards: rows.shards, Ended: true})
			ended[key.xid], w.lengthy = true, age > 2*store.Awaited
			delete(w.open, key)
		} else {
			next = min(next, slowestLook, age/16)
		}
	}
	w.pause = min(maxPause, minPause+pausePerEnd*time.Duration(max(0, len(ended)-1)))
	w.lookAt = now.Add(next + w.pause)
	return receipts
}
