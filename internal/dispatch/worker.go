package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

const (
	// turn is how long a worker keeps its slot before it asks whether another listener is owed one.
	turn = 5 * time.Millisecond
	// A row that started this often and never returned runs alone, and then goes dead.
	suspectStarts, fatalStarts = 2, 4
)

// A worker runs one batch after another while its pump has any ready.
type worker struct {
	*pump
	watchdog     *time.Timer
	publications []*store.Publication
	conn         *store.Claimed // during a long run of transactions
	transactions int            // in that run
	metadata     string         // of that run's rows
	wary         bool           // a row of the batch is to be run carefully

	// These are guarded by the pump's mu.
	rows      []*lanes.Row
	deadline  time.Time    // zero unless a handler is running
	admitted  bool         // it holds a slot
	hung      []*lanes.Row // pinned for as long as its abandoned handler runs
	abandoned bool         // its handler did not return in time, and the pump went on without it
}

// staff starts a worker if there is work and room for one. That worker starts
// the next, so at most one at a time waits for a slot. The caller holds mu.
func (p *pump) staff() {
	if !p.hiring && p.mayRun(len(p.workers)+1) && p.lanes.Ready(p.maxHeld()) {
		w := &worker{pump: p}
		p.hiring, p.workers[w] = true, struct{}{}
		go w.work()
	}
}

// mayRun reports whether so many workers may take rows. The caller holds mu.
func (p *pump) mayRun(workers int) bool {
	if p.outage.backoff > 0 && (p.outage.probe != nil || time.Now().Before(p.outage.until)) {
		return false
	}
	return workers <= p.Concurrency && !isClosed(p.t.stopping) && !isClosed(p.t.attempts.Done())
}

// maxHeld leaves some workers for new rows, however many old ones keep failing.
func (p *pump) maxHeld() int {
	most := p.Concurrency
	for _, b := range p.claim.budgets {
		most = min(most, b.size-b.mostReserved())
	}
	return max(1, most*3/4)
}

func (w *worker) work() {
	admitted := w.t.slots.acquire(w.t.attempts, w.claim)
	w.mu.Lock()
	w.hiring, w.admitted = false, admitted
	w.mu.Unlock()
	defer func() { // also after runtime.Goexit
		w.releaseConn()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.retire()
		if w.watchdog != nil {
			w.watchdog.Stop()
		}
	}()
	for turnEnds := time.Now().Add(turn); admitted; {
		now := time.Now()
		if now.After(turnEnds) {
			if turnEnds = now.Add(turn); w.t.slots.owed(w.claim) {
				return
			}
		}
		if !w.next(now) {
			return
		}
		w.attempt()
	}
}

// next takes a batch, and reports whether there was one.
func (w *worker) next(now time.Time) bool {
	if !w.t.valid(now) {
		w.t.end()
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.abandoned || !w.mayRun(len(w.workers)) {
		return false
	}
	if w.rows = w.lanes.Take(w.rows[:0], w.maxHeld()); len(w.rows) == 0 {
		return false
	}
	if w.outage.backoff > 0 {
		w.outage.probe = w
	}
	if w.wary = slices.ContainsFunc(w.rows, func(row *lanes.Row) bool { return row.Careful }); !w.wary {
		w.guard(now)
	}
	w.staff()
	return true
}

// guard notes that the handler starts now, and sees to it that it is not waited for forever.
// The caller holds mu.
func (w *worker) guard(now time.Time) {
	w.deadline = now.Add(w.Timeout)
	if w.watchdog == nil {
		w.watchdog = time.AfterFunc(w.Timeout, w.check)
	}
}

// check abandons a handler that ignores its timeout. The watchdog is set once, not for each
// attempt, so it mostly finds a later attempt that still has time.
func (w *worker) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, working := w.workers[w]; !working {
		return
	} else if w.deadline.IsZero() {
		w.watchdog.Reset(w.Timeout)
	} else if left := time.Until(w.deadline) + min(w.Timeout, time.Second); left > 0 {
		w.watchdog.Reset(left)
	} else {
		w.abandon()
	}
}

// retire gives back the worker's place. The caller holds mu.
func (w *worker) retire() {
	delete(w.workers, w)
	w.endProbe()
	if w.admitted {
		w.admitted = false
		w.t.slots.release(w.claim)
	}
	w.staff()
	if len(w.workers) == 0 {
		w.t.quieter.raise()
		if w.outage.backoff > 0 { // it times the next probe
			w.wakeReader.raise()
		}
	}
}

// dismiss abandons every worker at the end of a tenure. Their rows stay as they are.
func (p *pump) dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.workers {
		w.abandoned = true
		w.retire()
	}
}

// attempt runs the worker's batch and records how it went.
func (w *worker) attempt() {
	err := errGoexit
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.deadline = time.Time{}
		w.finish(err)
	}()
	if w.wary {
		err = w.runCarefully()
	} else {
		err = w.run()
	}
}

// runCarefully counts the start first, so that a row which kills the process leaves a trace.
func (w *worker) runCarefully() error {
	w.releaseConn()            // counting takes one, and the pool may have no second
	starts := w.rows[0].Starts // a row that has any is never in a batch
	if starts >= fatalStarts {
		return &PermanentError{fmt.Errorf("the process died during each of its last %d attempts", starts)}
	} else if starts >= suspectStarts {
		select {
		case w.t.alone <- struct{}{}:
			// Released by time as well, in case this is the handler that never returns.
			free := sync.OnceFunc(func() { <-w.t.alone })
			defer free()
			defer time.AfterFunc(w.Timeout, free).Stop()
		case <-w.t.attempts.Done():
			return w.t.attempts.Err()
		}
	}
	countStart := func(starting bool) error {
		return w.t.statement(w.t.ctx, func(ctx context.Context) error { return w.t.Store.CountStart(ctx, w.ids(), starting) })
	}
	innocent := true
	defer func() { // it returned, and its row may stay in the table for a while
		if innocent && countStart(false) != nil {
			for _, id := range w.ids() {
				w.t.returned.Store(id, nil)
			}
		}
	}()
	if err := countStart(true); err != nil {
		return &UnavailableError{err}
	}
	if !w.t.valid(time.Now()) {
		return store.ErrLeaseLost
	}
	w.mu.Lock()
	w.guard(time.Now())
	w.mu.Unlock()
	err := w.run()
	innocent = err != nil || starts > 0
	return err
}

func (w *worker) run() error {
	ctx := &lazyDeadline{parent: w.t.attempts, deadline: w.deadline}
	defer ctx.cancel()
	w.publications = w.publications[:0]
	for _, row := range w.rows {
		w.publications = append(w.publications, &row.Publication)
	}
	var transact Transact
	if w.Transactional {
		transact = w.transact
	}
	err := w.Handle(ctx, w.publications, transact)
	_ = errors.Is(err, errGoexit) // an Unwrap that panics, as a nil pointer's does, panics where it is recovered
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return w.timedOut(err)
	}
	return err
}

func (w *worker) timedOut(cause error) error {
	err := fmt.Errorf("timed out after %v: %w", w.Timeout, cause)
	if w.External {
		return &UnavailableError{err}
	}
	return err
}

func (w *worker) ids() []int64 {
	ids := make([]int64, len(w.rows))
	for i, row := range w.rows {
		ids[i] = row.ID
	}
	return ids
}
