package main

import (
	"context"
	"fmt"
	"time"
)

// patience bounds a step. It is generous, so that a busy machine fails none.
const patience = 2 * time.Minute

// tell plays the steps in order, and stops at the first whose check fails.
func tell(ctx context.Context, s *stage) error {
	began := time.Now()
	if err := s.openShop(ctx, pace{payWithin: time.Hour, resubmitEvery: time.Second}); err != nil {
		return err
	}
	steps := []struct {
		title string
		play  func(context.Context) error
	}{
		{"The naive way: commit, then send", s.naive},
		{"With the registry: the event commits with the invoice", s.atomic},
		{"A listener fails, and the cron job resubmits its event", s.flaky},
		{"Kafka goes down, and the shop goes on", s.outage},
		{"An order saga: reserve, pay in time, and ship or undo", s.saga},
	}
	for i, step := range steps {
		s.heading("%d. %s", i+1, step.title)
		ctx, cancel := context.WithTimeout(ctx, patience)
		err := step.play(ctx)
		cancel()
		if err != nil {
			return fmt.Errorf("step %d failed: %w", i+1, err)
		}
	}
	s.heading("All %d steps passed in %.1f s. The shop's code is in cmd/demo/shop.", len(steps), time.Since(began).Seconds())
	return nil
}

// expect fails unless got is want.
func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// await repeats a check until it passes. If ctx ends first, it returns the check's last complaint.
func await(ctx context.Context, check func() error) error {
	err := check()
	for err != nil {
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(20 * time.Millisecond):
		}
		if next := check(); next == nil || ctx.Err() == nil {
			err = next
		}
	}
	return nil
}
