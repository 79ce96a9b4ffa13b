package dispatch

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/modulith/modulith/internal/store"
)

const (
	// The pause before each look grows with the number of commits that the last one found. So a
	// quiet system delivers at once, and a busy one reads and settles in large batches.
	minPause, pausePerCommit, maxPause = 50 * time.Microsecond, time.Millisecond, 25 * time.Millisecond
	// A transaction that stays open is looked at less and less often, and then left to the sweep.
	slowestLook, longestWatch = 50 * time.Millisecond, time.Minute
	// A transaction is woken for in advance if it is young, and has few receipts and no company.
	fewReceipts, young = 3, 5 * time.Millisecond
	// noticeSize is how many listeners fit in a notification.
	noticeSize = 500
)

// The watcher learns when this process's publishing transactions end, and
// wakes their listeners here and on other instances. bun has no after-commit
// callback, so it looks at the database's snapshot until that shows the end.
type watcher struct {
	d      *Dispatcher
	sender string // tells this instance's own notifications apart
	wake   signal

	mu   sync.Mutex
	open map[store.Receipt]time.Time
}

func newWatcher(d *Dispatcher) *watcher {
	return &watcher{d: d, sender: strconv.FormatUint(rand.Uint64(), 36), wake: newSignal(), open: map[store.Receipt]time.Time{}}
}

func (w *watcher) watch(receipts []store.Receipt) {
	if len(receipts) == 0 || isClosed(w.d.done) {
		return
	}
	now := time.Now()
	w.mu.Lock()
	for _, r := range receipts {
		w.open[r] = now
	}
	w.mu.Unlock()
	w.wake.raise()
}

func (w *watcher) run() {
	ctx, pause := w.d.ctx, minPause
	for next := forever; ctx.Err() == nil; {
		w.wake.waitAtMost(ctx, next)
		sleep(ctx, pause)
		var commits int
		err := w.d.statement(ctx, func(ctx context.Context) error {
			next = slowestLook
			if err := w.announce(ctx, w.imminent()); err != nil {
				return err
			}
			snapshot, err := w.d.Store.Snapshot(ctx)
			if err != nil {
				return err
			}
			var listeners []int
			listeners, commits, next = w.finished(snapshot)
			return w.announce(ctx, listeners)
		})
		if err != nil {
			w.d.trouble(ctx, "watching for commits", err)
		}
		pause = min(maxPause, minPause+pausePerCommit*time.Duration(max(0, commits-1)))
	}
}

// imminent returns the listeners of a lone transaction that is young enough to
// have just committed. Waking them before the look saves a round trip.
func (w *watcher) imminent() (listeners []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.open) > fewReceipts {
		return nil
	}
	for r, since := range w.open {
		if time.Since(since) < young {
			listeners = append(listeners, r.Listener)
		}
	}
	return listeners
}

// finished forgets the transactions that have ended. It returns their
// listeners and their number, and when to look at the others again.
func (w *watcher) finished(snapshot store.Snapshot) (listeners []int, commits int, next time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.wake: // whatever raised it is dealt with here
	default:
	}
	woken, ended, now := map[int]bool{}, map[uint64]bool{}, time.Now()
	next = forever
	for r, since := range w.open {
		if age := now.Sub(since); snapshot.Finished(r.XID) || age > longestWatch {
			woken[r.Listener], ended[r.XID] = true, true
			delete(w.open, r)
		} else {
			next = min(next, slowestLook, age/16)
		}
	}
	return slices.Collect(maps.Keys(woken)), len(ended), next
}

// announce wakes listeners here, and on other instances if those have a part of them.
func (w *watcher) announce(ctx context.Context, listeners []int) error {
	var elsewhere []string
	for _, id := range listeners {
		if shared := w.d.wake(id); shared {
			elsewhere = append(elsewhere, strconv.Itoa(id))
		}
	}
	for ids := range slices.Chunk(elsewhere, noticeSize) {
		if err := w.d.Store.Notify(ctx, w.sender+" "+strings.Join(ids, " ")); err != nil {
			return err
		}
	}
	return nil
}

// wake makes a listener read, and reports whether other instances may have a part of it.
func (d *Dispatcher) wake(listener int) (shared bool) {
	if t := d.tenure.Load(); t != nil && t.pumps[listener] != nil {
		return t.pumps[listener].hear(store.News{Fresh: true})
	}
	return true
}

// listen acts on other instances' notifications, where the connection can receive them.
func (d *Dispatcher) listen() {
	for d.ctx.Err() == nil {
		err := d.Store.Listen(d.ctx, d.patience(), d.heard)
		d.listening.Store(false)
		if errors.Is(err, store.ErrCannotListen) {
			return
		}
		sleep(d.ctx, time.Second)
	}
}

func (d *Dispatcher) heard(notice string) {
	d.listening.Store(true)
	sender, ids, _ := strings.Cut(notice, " ")
	if t := d.tenure.Load(); t != nil && sender == store.BeatNotice {
		t.beatNow.raise()
	}
	if sender == d.watcher.sender {
		return
	}
	for field := range strings.FieldsSeq(ids) {
		if id, err := strconv.Atoi(field); err == nil {
			d.wake(id)
		}
	}
}
