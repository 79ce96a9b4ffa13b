package system

import (
	"slices"
	"sync"
	"time"
)

// tally records which listener handled which event. A repeat counts once, so
// that it can't stand in for a lost event.
type tally struct {
	timed bool

	mu        sync.Mutex
	handled   [][]uint64 // for each listener, a bit for each event
	distinct  int64
	latencies []time.Duration
}

func newTally(s Setup) *tally {
	return &tally{timed: s.Timed, handled: make([][]uint64, max(s.Listeners, 1))}
}

func (t *tally) add(listener int, order Order) {
	word, bit := int(order.ID/64), uint64(1)<<(order.ID%64)
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.handled[listener]) <= word {
		t.handled[listener] = append(t.handled[listener], 0)
	}
	if t.handled[listener][word]&bit != 0 {
		return
	}
	t.handled[listener][word] |= bit
	t.distinct++
	if t.timed {
		t.latencies = append(t.latencies, time.Since(time.UnixMicro(order.PlacedAt)))
	}
}

func (t *tally) Seen() (int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.distinct, nil
}

func (t *tally) Latencies() ([]time.Duration, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.latencies), nil
}
