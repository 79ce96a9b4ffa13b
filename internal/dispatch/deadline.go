package dispatch

import (
	"context"
	"sync"
	"time"
)

// A lazyDeadline is context.WithDeadline, put off until somebody looks. Setting a
// timer and joining the parent cost more than all the rest of a quick attempt.
type lazyDeadline struct {
	parent   context.Context
	deadline time.Time

	mu        sync.Mutex
	made      context.Context
	stop      context.CancelFunc
	cancelled bool
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *lazyDeadline) Done() <-chan struct{}       { return c.context().Done() }
func (c *lazyDeadline) Err() error                  { return c.context().Err() }

// Value is how package context finds the cause, and adopts children without
// a goroutine. It calls Err or Done first.
func (c *lazyDeadline) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		return c.parent.Value(key)
	}
	return c.made.Value(key)
}

func (c *lazyDeadline) context() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		if c.made, c.stop = context.WithDeadline(c.parent, c.deadline); c.cancelled {
			c.stop()
		}
	}
	return c.made
}

func (c *lazyDeadline) cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.made != nil {
		c.stop()
	}
}
