package dispatch

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestGreedyListenersStayInBudgetAndLeaveASlotForAnIdleOne(t *testing.T) {
	now, cancel := context.WithCancel(t.Context())
	cancel() // acquire then takes what is free, and never waits
	rapid.Check(t, func(t *rapid.T) {
		workers, connections := rapid.IntRange(16, 64).Draw(t, "workers"), rapid.IntRange(16, 32).Draw(t, "connections")
		s := newSlots(workers, connections)
		var claims []*claim
		for range rapid.IntRange(1, 3).Draw(t, "listeners") {
			claims = append(claims, s.claim(&Listener{Transactional: rapid.Bool().Draw(t, "transactional")}))
		}
		idle := s.claim(&Listener{Transactional: true})
		for range 20 {
			c := rapid.SampledFrom(claims).Draw(t, "listener")
			for n := rapid.IntRange(0, c.held).Draw(t, "releases"); n > 0; n-- {
				s.release(c)
			}
			for n := rapid.IntRange(0, 70).Draw(t, "wanted"); n > 0 && s.acquire(now, c); {
				n--
			}
			require.LessOrEqual(t, s.workers.used, workers)
			require.LessOrEqual(t, s.connections.used, connections)
			require.True(t, s.acquire(now, idle))
			s.release(idle)
		}
	})
}

func TestAFreedSlotGoesToTheListenerWithFewest(t *testing.T) {
	s := newSlots(4, 4)
	rich, poor := s.claim(&Listener{}), s.claim(&Listener{})
	for _, c := range []*claim{poor, rich, rich, rich} {
		require.True(t, s.acquire(t.Context(), c))
	}
	first, second := &waiter{rich, make(chan struct{})}, &waiter{poor, make(chan struct{})}
	s.waiting = []*waiter{first, second}
	require.True(t, s.owed(rich))
	require.False(t, s.owed(poor))

	s.release(rich)
	require.False(t, isClosed(first.granted))
	require.True(t, isClosed(second.granted))
}

func TestOnlyOrdinaryAndPermanentErrorsAreCharged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		retry := rapid.SliceOfN(rapid.Map(rapid.Int64Range(0, 1e12), func(n int64) time.Duration { return time.Duration(n) }), 0, 4).Draw(t, "retry")
		attempts, cause := rapid.IntRange(0, 6).Draw(t, "attempts"), errors.New(rapid.String().Draw(t, "text"))

		s := judge(cause, attempts, retry)
		require.Equal(t, attempts+1, s.Attempts)
		require.NotContains(t, s.Error, "\x00")
		if attempts < len(retry) {
			require.Equal(t, store.Pending, s.State)
			wait := retry[attempts].Seconds() * 1000
			require.InDelta(t, wait, *s.DueInMS, wait/10+1)
		} else {
			require.Equal(t, store.Failed, s.State)
			require.Nil(t, s.DueInMS)
		}

		s = judge(fmt.Errorf("wrapped: %w", &PermanentError{cause}), attempts, retry)
		require.Equal(t, store.Dead, s.State)
		for _, uncharged := range []error{&UnknownError{cause}, &RetryAfterError{cause, time.Hour}} {
			s = judge(uncharged, attempts, retry)
			require.Equal(t, []any{store.Pending, attempts}, []any{s.State, s.Attempts})
		}
	})
}
