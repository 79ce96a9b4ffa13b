package dispatch

import (
	"context"
	"slices"
	"sync"
)

// slots shares workers and connections among listeners. A freed slot goes to
// the waiting listener that has fewest, and some stay free for listeners that
// have none, so that slow listeners can't shut out the rest.
type slots struct {
	mu                   sync.Mutex
	workers, connections budget
	waiting              []*waiter // oldest first
}

type budget struct {
	size, used int
	idle       int // claims that hold none
}

// A claim is one listener's use of the budgets that it needs.
type claim struct {
	budgets []*budget
	held    int
}

type waiter struct {
	*claim
	granted chan struct{}
}

func newSlots(workers, connections int) *slots {
	return &slots{workers: budget{size: workers}, connections: budget{size: connections}}
}

func (s *slots) claim(l *Listener) *claim {
	c := &claim{}
	if !l.External {
		c.budgets = append(c.budgets, &s.workers)
	}
	if l.Transactional {
		c.budgets = append(c.budgets, &s.connections)
	}
	for _, b := range c.budgets {
		b.idle++
	}
	return c
}

// acquire waits for a slot, and reports whether it got one before ctx ended.
func (s *slots) acquire(ctx context.Context, c *claim) bool {
	s.mu.Lock()
	if c.fits() {
		c.add(1)
		s.mu.Unlock()
		return true
	}
	w := &waiter{c, make(chan struct{})}
	s.waiting = append(s.waiting, w)
	s.mu.Unlock()
	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other *waiter) bool { return other == w })
	return isClosed(w.granted)
}

func (s *slots) release(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.add(-1); ; {
		next := -1
		for i, w := range s.waiting {
			if w.fits() && (next < 0 || w.held < s.waiting[next].held) {
				next = i
			}
		}
		if next < 0 {
			return
		}
		s.waiting[next].add(1)
		close(s.waiting[next].granted)
		s.waiting = slices.Delete(s.waiting, next, next+1)
	}
}

// owed reports whether a listener with fewer slots than c is waiting for one.
func (s *slots) owed(c *claim) bool {
	if len(c.budgets) == 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.waiting, func(w *waiter) bool { return w.held < c.held })
}

// mostReserved is how many slots stay free at most for listeners that have none.
func (b *budget) mostReserved() int { return b.size / 2 }

func (c *claim) fits() bool {
	for _, b := range c.budgets {
		reserve := 0
		if c.held > 0 {
			reserve = min(b.idle, b.mostReserved())
		}
		if b.size-b.used <= reserve {
			return false
		}
	}
	return true
}

func (c *claim) add(n int) {
	for _, b := range c.budgets {
		b.used += n
		if c.held == 0 || c.held+n == 0 {
			b.idle -= n
		}
	}
	c.held += n
}
