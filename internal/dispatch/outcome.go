package dispatch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

// The kinds of error that a handler can return, besides an ordinary one.
type (
	// PermanentError makes the row dead.
	PermanentError struct{ Err error }
	// UnavailableError makes the whole listener back off and probe, uncharged.
	UnavailableError struct{ Err error }
	// UnknownError leaves the row, uncharged, for a build that can read it.
	UnknownError struct{ Err error }
	// RetryAfterError makes the row wait, uncharged.
	RetryAfterError struct {
		Err   error
		Delay time.Duration
	}
)

func (e *PermanentError) Error() string   { return e.Err.Error() }
func (e *PermanentError) Unwrap() error   { return e.Err }
func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }
func (e *UnknownError) Error() string     { return e.Err.Error() }
func (e *UnknownError) Unwrap() error     { return e.Err }
func (e *RetryAfterError) Error() string  { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error  { return e.Err }

var (
	errGoexit  = errors.New("the handler called runtime.Goexit")
	errIgnored = errors.New("the handler ignores its context and has not returned")
)

// An outage is a listener's wait for a dependency. While it lasts, one row at a time probes.
type outage struct {
	backoff time.Duration // 0 if there is none
	until   time.Time
	probe   *worker // the one that is probing, if any
}

func (w *worker) endProbe() {
	if w.outage.probe == w {
		w.outage.probe = nil
	}
}

const minBackoff, maxBackoff = 100 * time.Millisecond, 3 * time.Second

// finish records how the worker's batch went. The caller holds mu.
func (w *worker) finish(err error) {
	freshRoom, heldRoom := w.roomForFresh(), w.roomForHeld()
	w.endProbe()
	switch each, apart := errors.AsType[RowErrors](err); {
	case w.abandoned:
		w.unpin(w.hung)
	case err == nil:
		w.succeed(w.rows)
	case apart && w.Group != nil:
		w.finishApart(each)
	default:
		w.fail(w.rows, err)
	}
	w.callSettler()
	if err != nil || freshRoom != w.roomForFresh() || heldRoom != w.roomForHeld() {
		w.wakeReader.raise()
	}
}

func (w *worker) succeed(rows []*lanes.Row) {
	w.lanes.Succeed(rows)
	w.outage = outage{}
	w.unsettled.rows = append(w.unsettled.rows, rows...)
	w.unsettled.completed += len(rows)
	if !w.Transactional { // otherwise they are completed already
		for _, row := range rows {
			w.unsettled.Done = append(w.unsettled.Done, row.ID)
		}
	}
}

func (w *worker) fail(rows []*lanes.Row, err error) {
	for _, row := range rows {
		row.Careful, row.Starts = false, 0
	}
	w.unpin(rows)
	if errors.Is(err, store.ErrLeaseLost) {
		w.t.end()
	}
	_, permanent := errors.AsType[*PermanentError](err)
	_, unavailable := errors.AsType[*UnavailableError](err)
	switch {
	case w.t.attempts.Err() != nil: // a stop or a lost lease is not the row's fault
		w.lanes.Return(rows)
	case errors.Is(err, store.ErrGone):
		w.lanes.Fail(rows)
		w.unsettled.rows = append(w.unsettled.rows, rows...)
	case unavailable && !permanent:
		w.lanes.Return(rows)
		w.backOff(rows[0], err)
	case len(rows) > 1: // halve the batch until the bad row stands alone
		for _, row := range rows {
			row.Limit = len(rows) / 2
		}
		w.lanes.Return(rows)
	default:
		w.setAside(rows[0], err)
	}
}

func (w *worker) backOff(row *lanes.Row, err error) {
	now := time.Now()
	if now.Before(w.outage.until) { // it was already running when the outage began
		return
	}
	w.outage.backoff = min(max(minBackoff, 2*w.outage.backoff), maxBackoff)
	w.outage.until = now.Add(jitter(w.outage.backoff))
	w.unsettled.note = &store.Setback{ID: row.ID, Attempts: row.Attempts, Error: describe(err)}
}

// setAside finishes a row that failed alone, which holds its key from now on.
func (w *worker) setAside(row *lanes.Row, err error) {
	setback := judge(err, row.Attempts, w.Retry)
	setback.ID = row.ID
	w.lanes.Fail([]*lanes.Row{row})
	w.unsettled.Setbacks = append(w.unsettled.Setbacks, setback)
	w.unsettled.rows = append(w.unsettled.rows, row)
}

// judge decides what an error means for a row that has failed so often before.
func judge(err error, attempts int, retry []time.Duration) store.Setback {
	s := store.Setback{Hold: store.HoldError, State: store.Pending, Attempts: attempts + 1, Error: describe(err)}
	if _, ok := errors.AsType[*PermanentError](err); ok {
		s.State = store.Dead
	} else if _, ok := errors.AsType[*UnknownError](err); ok {
		s.Hold, s.Attempts = store.HoldUnknown, attempts
	} else if asked, ok := errors.AsType[*RetryAfterError](err); ok {
		s.Hold, s.Attempts, s.DueInMS = store.HoldAsked, attempts, new(max(0, asked.Delay).Milliseconds())
	} else if attempts < len(retry) {
		s.DueInMS = new(jitter(retry[attempts]).Milliseconds())
	} else {
		s.State = store.Failed
	}
	return s
}

// abandon goes on without a handler that ignores its timeout. The caller holds mu.
func (w *worker) abandon() {
	if err := w.timedOut(errIgnored); w.Transactional || w.External {
		w.fail(w.rows, err) // its transaction is rolled back, or its publisher keeps the order
	} else {
		// The row stays pinned until the handler returns, so that it never runs twice at once.
		w.setAside(w.rows[0], err)
		w.hung = w.rows
		w.rows[0].Pinned, w.unsettled.Pin = true, append(w.unsettled.Pin, w.rows[0].ID)
	}
	w.abandoned = true
	w.retire()
	w.callSettler()
	w.wakeReader.raise()
}

func (p *pump) unpin(rows []*lanes.Row) {
	for _, row := range rows {
		if row.Pinned {
			row.Pinned, p.unsettled.Unpin = false, append(p.unsettled.Unpin, row.ID)
			p.unsettled.Pin = slices.DeleteFunc(p.unsettled.Pin, func(id int64) bool { return id == row.ID })
		}
	}
}

// jitter spreads out what failed together.
func jitter(d time.Duration) time.Duration { return d - d/10 + rand.N(d/5+1) }

// describe returns an error's text for the table. fmt survives an Error method that panics.
func describe(err error) string { return store.CleanText(fmt.Sprint(err)) }
