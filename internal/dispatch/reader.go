package dispatch

import (
	"context"
	"time"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

const (
	// minStall is how long slow keys may fill the window before reads go past them.
	minStall = 50 * time.Millisecond
	forever  = time.Hour
	// A read looks through so many ids at first, and through more for as long as that stays quick.
	minSpan, maxSpan = 200_000, 1 << 40
	quickScan        = 500 * time.Millisecond
)

// A reader fills a pump's lanes from the table. It alone forgets rows, and
// only between reads, so a read never brings back what was just completed.
type reader struct {
	*pump
	at         store.Bookmark
	scannedAt  time.Time     // when the last scan for new rows ended
	scanTook   time.Duration // and how long it took
	stall      time.Duration
	span       int64
	reconsider bool
}

// A step is what the reader does next, with the lock released.
type step struct {
	reconsider, due, scan bool
	shards                store.Shards
	writer                uint64
	known                 []int64
	muted                 []string
	wait                  time.Duration
}

func (p *pump) read() {
	r := &reader{pump: p, stall: minStall, span: minSpan}
	for p.t.ctx.Err() == nil {
		s := r.plan(time.Now())
		if !s.reconsider && !s.due && !s.scan {
			p.wakeReader.waitAtMost(p.t.ctx, s.wait)
			continue
		}
		if p.t.failed("reading", p.t.statement(p.t.ctx, func(ctx context.Context) error { return r.do(ctx, s) })) {
			p.hear(store.News{Fresh: s.scan, Due: s.due})
		}
	}
}

func (r *reader) plan(now time.Time) step {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.at.Cursor = min(r.at.Cursor, r.lanes.Forget(r.stored))
	r.stored = nil
	if r.outdated {
		r.at.Cursor, r.due, r.outdated = 0, true, false
	}
	r.reconsider, r.gained = r.reconsider || r.gained, false
	s := step{shards: r.reading, reconsider: r.reconsider, wait: forever}
	if r.reading == 0 {
		return step{wait: forever}
	}
	// after reports whether a moment has come, and otherwise makes sure that the reader wakes then.
	after := func(moment time.Time) bool {
		if moment.After(now) {
			s.wait = min(s.wait, moment.Sub(now))
		}
		return !moment.After(now)
	}
	if r.outage.backoff > 0 && after(r.outage.until) {
		r.staff()
	}
	if !r.dueAt.IsZero() && after(r.dueAt) {
		r.due, r.dueAt = true, time.Time{}
	}
	if !r.lanes.Total().Within(windowsInLimbo, 1, r.window) {
		return s
	}
	moreDue := r.due
	if r.due && r.roomForHeld() {
		s.due, s.known, r.due = true, r.lanes.HeldIDs(), false
	}
	if !r.fresh && r.at.Cursor == store.CaughtUp {
		return s
	}
	if !r.roomForFresh() && after(r.scannedAt.Add(r.stall)) {
		if r.outage.backoff == 0 && len(r.workers) < r.Concurrency && !r.lanes.Ready(0) {
			r.lanes.Mute(r.window)
		}
		after(now.Add(r.stall))
	}
	// Each row that recovers rewinds the scan, across all that still wait. While more are due,
	// scans get a quarter of the time, which keeps a mass recovery linear.
	if r.roomForFresh() && (!moreDue || after(r.scannedAt.Add(3*r.scanTook))) {
		s.scan, s.muted, s.writer = true, r.lanes.Muted(), r.writer
		r.fresh, r.writer = false, 0
		if now.Sub(r.scannedAt) > store.RewindsKept/2 {
			r.at.Cursor = 0
		}
	}
	return s
}

// roomForFresh and roomForHeld report whether another window may be read. The caller holds mu.
func (p *pump) roomForFresh() bool {
	fresh, _ := p.lanes.Load()
	return fresh.Within(1, 1, p.window)
}

func (p *pump) roomForHeld() bool {
	_, held := p.lanes.Load()
	return held.Within(1, 2, p.window)
}

func (r *reader) do(ctx context.Context, s step) (err error) {
	window := store.Window{Listener: r.ID, Shards: s.shards, Ordered: r.Ordered, Rows: r.window.Rows, Bytes: r.window.Bytes, Span: r.span, After: s.writer}
	if s.reconsider {
		if r.reconsider, err = r.t.Store.Reconsider(ctx, r.ID, s.shards); err != nil {
			return err
		}
	}
	if s.due {
		rows, err := r.t.Store.ReadDue(ctx, window, s.known)
		if err != nil {
			return err
		}
		r.mu.Lock()
		r.due = r.add(rows, true) && window.Filled(rows) || r.due
		r.mu.Unlock()
	}
	if s.scan {
		return r.scan(ctx, window, s.muted)
	}
	return nil
}

func (r *reader) scan(ctx context.Context, window store.Window, muted []string) error {
	began := time.Now()
	page, err := r.t.Store.Read(ctx, r.t.id, window, r.at, muted)
	if err != nil {
		r.at.Cursor, r.span = 0, minSpan // if it was too much work, it is done again in small steps
		return err
	}
	r.at, r.scannedAt = page.Next, time.Now()
	if r.scanTook = r.scannedAt.Sub(began); r.scanTook > 4*quickScan {
		r.span = minSpan
	} else if r.scanTook < quickScan && r.at.Cursor != store.CaughtUp && !window.Filled(page.Rows) {
		r.span = min(4*r.span, maxSpan)
	}
	// Going past a key can cost a long scan, so it is done rarely enough to stay a small part of the work.
	r.stall = max(minStall, r.stall*99/100, 5*r.scanTook)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = page.Seen
	r.lanes.Skipped(page.From)
	r.add(page.Rows, false)
	if r.at.Cursor == store.CaughtUp && !r.outdated {
		r.careful = 0
	}
	return nil
}

// add queues rows, and reports whether any was new. The caller holds mu.
func (r *reader) add(publications []store.Publication, held bool) (added bool) {
	if r.outdated { // rows were deleted, or a shard may have left and come back, during the read
		return false
	}
	for _, publication := range publications {
		shard := store.Shard(publication.Key, publication.EventID)
		if !r.reading.Has(shard) { // it began to leave during the read
			continue
		}
		row := &lanes.Row{Publication: publication, Held: held, Limit: r.Batch, Careful: r.careful > 0}
		if row.Starts > 0 {
			row.Careful, row.Limit = true, 1
		}
		if r.lanes.Add(row, shard) {
			added, r.careful = true, max(0, r.careful-1)
		}
	}
	r.staff()
	return added
}
