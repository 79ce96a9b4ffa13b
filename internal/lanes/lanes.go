// Package lanes keeps a listener's rows in memory, in one queue for each key.
// It is a pure data structure: no clock, no database and no locking.
//
// A row is added, taken by a worker, finished, and at last forgotten, once its
// outcome is stored. One rule keeps the order: a lane that drops a row takes no
// more, and when it is removed, the reader goes back to the row that it dropped.
package lanes

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/modulith/modulith/internal/store"
)

// Row is a publication in memory.
type Row struct {
	store.Publication
	Held    bool // it was set aside and came due
	Careful bool // its start is counted, because it may be what killed a process
	Pinned  bool // the table says that this instance is running it
	Limit   int  // the largest batch that it may be part of

	lane *lane
}

// A lane holds one key's rows, of which the first few may be with a worker.
type lane struct {
	key       string
	shard     int
	rows      []*Row
	running   int
	unsettled int   // finished rows that are not forgotten yet
	back      int64 // where reading resumes when the lane is removed
	shut      bool  // it takes no more rows
	ready     bool  // it is in a ready queue
	member    membership
}

// Load is an amount of rows.
type Load struct{ Rows, Bytes int }

// Within reports whether the load is at most a fraction of limit.
func (l Load) Within(numerator, denominator int, limit Load) bool {
	return l.Rows*denominator <= limit.Rows*numerator && l.Bytes*denominator <= limit.Bytes*numerator
}

// Set holds the lanes of one listener.
type Set struct {
	ordered bool
	keyed   map[string]*lane
	muted   map[string]*lane
	known   map[int64]*Row
	total   Load // of the known rows
	emptied []*lane

	// Held rows queue apart, so that a mass of failures can't crowd out new rows.
	fresh, held class
	heldTurn    bool

	grouping Grouping
}

type class struct {
	ready   []*lane
	load    Load // of rows that are queued or running
	running int
}

// New returns an empty set. Unless it is ordered, each row has a lane of its own.
func New(ordered bool) *Set {
	return &Set{ordered: ordered, keyed: map[string]*lane{}, muted: map[string]*lane{}, known: map[int64]*Row{}}
}

// Load returns how much is queued or running, of new rows and of held ones.
func (s *Set) Load() (fresh, held Load) { return s.fresh.load, s.held.load }

// Total returns how much is in memory, finished rows included.
func (s *Set) Total() Load { return s.total }

// HeldIDs returns the ids of the held rows in memory.
func (s *Set) HeldIDs() []int64 {
	var ids []int64
	for id, row := range s.known {
		if row.Held {
			ids = append(ids, id)
		}
	}
	return ids
}

// Add queues a row of a shard, unless it is in memory already or its lane is shut.
func (s *Set) Add(row *Row, shard int) bool {
	if s.known[row.ID] != nil {
		return false
	}
	l := s.keyed[row.Key]
	if l == nil {
		l = &lane{key: row.Key, shard: shard, back: store.CaughtUp}
		if s.ordered && row.Key != "" {
			s.keyed[row.Key] = l
		}
	}
	if l.shut {
		l.comeBackFor(row)
		return false
	}
	row.lane, s.known[row.ID] = l, row
	l.rows = append(l.rows, row)
	s.total.add(row, 1)
	s.classOf(row).load.add(row, 1)
	s.offer(l)
	return true
}

// Ready reports whether Take would return a row.
func (s *Set) Ready(maxHeld int) bool {
	return s.fresh.next() != nil || s.held.running < maxHeld && s.held.next() != nil
}

// Take appends the next batch to rows, and marks it running. The batch keeps
// each row's Limit. A held row goes alone, and only while fewer than maxHeld run.
func (s *Set) Take(rows []*Row, maxHeld int) []*Row {
	from := &s.fresh
	if s.heldTurn = !s.heldTurn; s.held.running < maxHeld && s.held.next() != nil && (s.heldTurn || s.fresh.next() == nil) {
		from = &s.held
	}
	if s.grouping != nil {
		return s.takeGroup(rows, from)
	}
	limit := math.MaxInt
	for l := from.next(); l != nil; l = from.next() {
		for _, row := range l.rows {
			allowed := min(limit, row.Limit)
			if row.Held {
				allowed = 1
			}
			if len(rows) >= allowed {
				break
			}
			rows, limit = append(rows, row), allowed
			l.running++
		}
		if l.running == 0 {
			break
		}
		from.running += l.running
		from.pop()
	}
	return rows
}

// Succeed finishes a batch, so that the next rows of its keys may run.
func (s *Set) Succeed(rows []*Row) {
	for _, row := range rows {
		s.finish(row)
		s.offer(row.lane)
	}
}

// Fail finishes a batch that did not succeed, and drops the rows behind it.
func (s *Set) Fail(rows []*Row) {
	for _, row := range rows {
		s.finish(row)
		row.lane.comeBackFor(row)
		s.cut(row.lane, 0)
	}
}

// Return puts a batch back, to be taken again after the other ready lanes.
func (s *Set) Return(rows []*Row) {
	for _, row := range rows {
		s.classOf(row).running--
		l := row.lane
		if l.running--; l.running == 0 && l.shut {
			s.cut(l, 0)
		}
		s.offer(l)
	}
}

// Forget lets go of finished rows, removes empty lanes, and returns the id that
// reading must go back to. It may be called only between reads, for rows whose
// outcome the next read will see.
func (s *Set) Forget(rows []*Row) (back int64) {
	for _, row := range rows {
		s.remove(row)
		row.lane.unsettled--
		s.noteIfEmpty(row.lane)
	}
	back = store.CaughtUp
	for _, l := range s.emptied {
		if !l.empty() {
			continue
		}
		back = min(back, l.back)
		if s.keyed[l.key] == l {
			delete(s.keyed, l.key)
			delete(s.muted, l.key)
		}
	}
	clear(s.emptied)
	s.emptied = s.emptied[:0]
	return back
}

// Cut drops every row of the shards that is not running.
func (s *Set) Cut(shards store.Shards) {
	for _, l := range s.busy(shards) {
		s.cut(l, 0)
	}
}

// Running returns the earliest running row of each lane in the shards.
func (s *Set) Running(shards store.Shards) []*Row {
	var heads []*Row
	for _, l := range s.busy(shards) {
		if l.running > 0 {
			heads = append(heads, slices.MinFunc(l.rows[:l.running], func(a, b *Row) int { return cmp.Compare(a.ID, b.ID) }))
		}
	}
	return heads
}

// Mute shortens long lanes until they fit in half of the window together. Reads leave their
// keys out from then on, so that a few slow keys can't fill the window.
func (s *Set) Mute(window Load) {
	lanes := s.busy(store.AllShards)
	for _, l := range lanes {
		var kept Load
		for _, row := range l.rows {
			if kept.add(row, 1); kept.Rows > 1 && !kept.Within(1, 2*len(lanes), window) {
				s.cut(l, kept.Rows-1)
				s.muted[l.key] = l
				break
			}
		}
	}
}

// Muted returns the keys that a read should leave out.
func (s *Set) Muted() []string { return slices.Collect(maps.Keys(s.muted)) }

// Skipped notes that a read which began at id from left the muted keys out.
func (s *Set) Skipped(from int64) {
	for _, l := range s.muted {
		l.back = min(l.back, from)
	}
}

// busy returns the lanes in the shards that have rows.
func (s *Set) busy(shards store.Shards) []*lane {
	var lanes []*lane
	for _, row := range s.known {
		if l := row.lane; len(l.rows) > 0 && l.rows[0] == row && shards.Has(l.shard) {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

// finish takes the row off the front of its lane.
func (s *Set) finish(row *Row) {
	l, c := row.lane, s.classOf(row)
	l.rows[0] = nil
	l.rows = l.rows[1:]
	l.running--
	l.unsettled++
	c.running--
	c.load.add(row, -1)
}

// cut shuts a lane and drops all but its first rows, and those that are running.
func (s *Set) cut(l *lane, keep int) {
	keep = min(len(l.rows), max(keep, l.running))
	for _, row := range l.rows[keep:] {
		l.comeBackFor(row)
		s.classOf(row).load.add(row, -1)
		s.remove(row)
	}
	clear(l.rows[keep:])
	l.rows, l.shut = l.rows[:keep], true
	s.noteIfEmpty(l)
}

func (s *Set) remove(row *Row) {
	delete(s.known, row.ID)
	s.total.add(row, -1)
}

// offer makes a lane ready if its first row can run.
func (s *Set) offer(l *lane) {
	if !l.ready && l.running == 0 && len(l.rows) > 0 {
		c := s.classOf(l.rows[0])
		l.ready, c.ready = true, append(c.ready, l)
	}
}

func (s *Set) noteIfEmpty(l *lane) {
	if l.empty() {
		s.emptied = append(s.emptied, l)
	}
}

func (s *Set) classOf(row *Row) *class {
	if row.Held {
		return &s.held
	}
	return &s.fresh
}

func (l *lane) empty() bool { return len(l.rows) == 0 && l.unsettled == 0 }

// comeBackFor notes a row that must be read again. A held one needs no rewind: it stays due.
func (l *lane) comeBackFor(row *Row) {
	if !row.Held {
		l.back = min(l.back, row.ID)
	}
}

// next returns the first ready lane, passing those that were cut while they waited.
func (c *class) next() *lane {
	for len(c.ready) > 0 {
		if l := c.ready[0]; len(l.rows) > 0 {
			return l
		}
		c.pop()
	}
	return nil
}

func (c *class) pop() {
	c.ready[0].ready, c.ready[0] = false, nil
	c.ready = c.ready[1:]
}

func (l *Load) add(row *Row, sign int) {
	l.Rows += sign
	l.Bytes += sign * row.Size()
}
