package dispatch

import (
	"context"
	"time"
)

// A signal wakes one goroutine. Raising it again before that has woken changes nothing.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) lower() {
	select {
	case <-s:
	default:
	}
}

// wait reports whether the signal was raised before ctx ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// waitAtMost waits until the signal is raised, d has passed, or ctx ends.
func (s signal) waitAtMost(ctx context.Context, d time.Duration) {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func sleep(ctx context.Context, d time.Duration) { signal(nil).waitAtMost(ctx, d) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
