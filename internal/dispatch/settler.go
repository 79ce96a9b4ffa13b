package dispatch

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

const (
	// linger lets outcomes gather, so that one statement stores many.
	linger = 25 * time.Millisecond
	// handoverGrace is how long a leaving shard waits for its running handlers. After that their
	// rows are pinned to this instance, and the shard's other keys move on without them.
	handoverGrace = 50 * time.Millisecond
)

// A round is the outcomes that one statement stores.
type round struct {
	store.Outcomes
	rows      []*lanes.Row   // finished; they may be forgotten afterwards
	completed int            // here, or in their handlers' transactions
	released  store.Shards   // may be given up afterwards
	note      *store.Setback // of an outage
}

func (r *round) idle() bool { return len(r.rows) == 0 && r.note == nil && r.Empty() }

// callSettler has the waiting outcomes stored, at once if they fill a window. The caller holds mu.
func (p *pump) callSettler() {
	if len(p.unsettled.rows) >= p.window.Rows || isClosed(p.t.stopping) {
		p.settleNow()
	} else {
		p.wakeSettler.raise()
	}
}

func (p *pump) settleNow() {
	p.hurrySettler.raise()
	p.wakeSettler.raise()
}

// settle stores outcomes until the tenure ends.
func (p *pump) settle() {
	for ctx := p.t.ctx; p.wakeSettler.wait(ctx); {
		p.hurrySettler.waitAtMost(ctx, linger)
		r := p.collect()
		var dead []int64
		for !r.Empty() {
			err := p.t.statement(ctx, func(ctx context.Context) (err error) {
				dead, err = p.t.Store.Settle(ctx, p.t.id, r.Outcomes, p.t.Completion, p.t.GiveUp)
				return err
			})
			if !p.t.failed("storing outcomes", err) {
				break
			} else if ctx.Err() != nil {
				return
			}
		}
		p.log(r.Setbacks, dead)
		if leaving := p.account(r, dead); leaving {
			p.wakeSettler.raise()
		}
	}
}

// collect takes the waiting outcomes, and the leaving shards if they can go.
func (p *pump) collect() round {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeSettler.lower()
	p.hurrySettler.lower()
	r := p.unsettled
	p.unsettled, p.settling = round{}, true
	if r.note != nil && !slices.ContainsFunc(r.Setbacks, func(s store.Setback) bool { return s.ID == r.note.ID }) {
		r.Setbacks = append(r.Setbacks, *r.note)
	}
	leaving := p.kept &^ p.reading
	if leaving == 0 {
		return r
	}
	if running := p.lanes.Running(leaving); len(running) == 0 || time.Since(p.leavingSince) > handoverGrace {
		r.released = leaving
		for _, row := range running {
			row.Pinned, r.Pin = true, append(r.Pin, row.ID)
		}
	}
	return r
}

// account acts on a round that is stored, and reports whether shards are still waiting to leave.
func (p *pump) account(r round, dead []int64) (leaving bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settling = false
	tally := Tally{Completed: r.completed, Dead: len(dead)}
	for _, s := range r.Setbacks {
		if s.Hold == store.HoldError {
			tally.Failed++
		}
		if s.DueInMS == nil {
			continue
		} else if at := time.Now().Add(time.Duration(*s.DueInMS) * time.Millisecond); p.dueAt.IsZero() || at.Before(p.dueAt) {
			p.dueAt = at
		}
	}
	p.tally.Completed, p.tally.Failed = p.tally.Completed+tally.Completed, p.tally.Failed+tally.Failed
	if p.Settled != nil {
		p.Settled(tally)
	}
	p.stored = append(p.stored, r.rows...)
	// Rows that waited behind a held one may be free now.
	p.fresh = p.fresh || slices.ContainsFunc(r.rows, func(row *lanes.Row) bool { return row.Held || row.Pinned })
	if r.released != 0 {
		p.kept &^= r.released
		p.t.beatNow.raise()
	}
	p.wakeReader.raise()
	p.t.quieter.raise()
	return p.kept != p.reading
}

func (p *pump) log(setbacks []store.Setback, dead []int64) {
	for _, s := range setbacks {
		write := func(level slog.Level, message string, more ...any) func() {
			return func() {
				p.t.Logger.Log(p.t.ctx, level, message, append(more, "listener", p.Name, "publication", s.ID, "attempts", s.Attempts, "error", s.Error)...)
			}
		}
		switch {
		case len(dead) > 0 && s.ID == dead[0]:
			p.logDead.Do(write(slog.LevelError, "modulith: a publication is dead, and holds its key until it is resubmitted or discarded", "dead", len(dead)))
		case s.State == store.Failed:
			p.logFailure.Do(write(slog.LevelWarn, "modulith: a publication failed, and waits for resubmission"))
		case s.Hold == store.HoldUnknown:
			p.logUnknown.Do(write(slog.LevelWarn, "modulith: a publication waits for a build that can read it"))
		case s.Hold == "":
			p.logOutage.Do(write(slog.LevelWarn, "modulith: a listener's dependency is unavailable; backing off"))
		}
	}
}
