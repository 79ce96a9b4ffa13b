package modulithtest_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/modulithtest"
	"github.com/modulith/modulith/registry"
)

var noon = time.Date(2026, 3, 27, 12, 0, 0, 0, time.UTC)

func TestAJumpFiresChainsOfDelaysInOrder(t *testing.T) {
	t.Parallel()
	app, _ := modulithtest.Module(t, "billing", NewBilling)
	app.Publish(OrderPlaced{1})
	app.Advance(time.Hour)
	app.Publish(OrderPlaced{2})

	app.Advance(3*fortnight - time.Microsecond)
	want := []PaymentOverdue{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {1, 3}, {2, 3}}
	require.Equal(t, want[:5], modulithtest.Published[PaymentOverdue](app))
	app.Advance(time.Microsecond)
	require.Equal(t, want, modulithtest.Published[PaymentOverdue](app))
}

func TestAJumpRetriesThenResubmitsThenGivesUp(t *testing.T) {
	t.Parallel()
	var app *modulithtest.App
	var mu sync.Mutex
	var attempts []time.Duration
	app = steps(t, listening(listener.On("failing", func(context.Context, Step) error {
		mu.Lock()
		defer mu.Unlock()
		attempts = append(attempts, app.Now().Sub(noon))
		return errRefused
	}, listener.Retry(10*time.Second))), modulithtest.At(noon))
	app.Publish(Step{})

	app.Advance(100 * time.Hour)
	require.Equal(t, registry.Dead, app.Stuck()[0].State)
	mu.Lock()
	defer mu.Unlock()
	require.InDelta(t, 10, attempts[1].Seconds(), 1) // retries have jitter
	require.Equal(t, []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute}, attempts[2:5])
	require.Equal(t, 72*time.Hour, attempts[len(attempts)-1])
	require.Less(t, len(attempts), 30)
}

func TestAListenerRecoversWithinAJump(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]error{
		"failed": errRefused, "unavailable": listener.Unavailable(errRefused), "asked to wait": listener.RetryAfter(errRefused, time.Hour),
	} {
		t.Run(name, func(t *testing.T) {
			var app *modulithtest.App
			var done atomic.Bool
			app = steps(t, listening(listener.On("late", func(context.Context, Step) error {
				if app.Now().Sub(noon) < 2*time.Hour {
					return refusal
				}
				done.Store(true)
				return nil
			}, listener.Retry())), modulithtest.At(noon))
			app.Publish(Step{})
			app.Advance(2 * time.Hour)
			require.True(t, done.Load())
		})
	}
}

type DayEnded struct{ At time.Time }

func TestAScheduleKeepsItsLocalTimeAcrossDaylightSaving(t *testing.T) {
	t.Parallel()
	app := steps(t, func(_ *bun.DB, m *modules.Module) {
		m.Declare(modules.Event[DayEnded]("DayEnded"))
		m.Schedule(modules.Cron("close-day", "30 2 * * *",
			func(at time.Time) DayEnded { return DayEnded{At: at} },
			modules.Zone("Europe/Berlin")))
	}, modulithtest.At(noon))

	app.Advance(72 * time.Hour)
	var ticks []string
	for _, e := range modulithtest.Published[any](app) {
		ticks = append(ticks, e.(DayEnded).At.Format("Jan 2 15:04 -07"))
	}
	require.Equal(t, []string{"Mar 28 02:30 +01", "Mar 29 03:00 +02", "Mar 30 02:30 +02"}, ticks)
}

func TestACancelledTimeoutNeverFires(t *testing.T) {
	t.Parallel()
	app, billing := modulithtest.Module(t, "billing", NewBilling)
	m := billing.module
	require.NoError(t, app.DB.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		timeout, err := m.PublishAfter(ctx, tx, 30*time.Minute, PaymentOverdue{OrderID: 7})
		require.NoError(t, err)
		// Keep timeout with the order. When the payment comes:
		inTime, err := m.Cancel(ctx, tx, timeout)
		require.True(t, inTime)
		return err
	}))
	app.Advance(time.Hour)
	require.Empty(t, modulithtest.Published[PaymentOverdue](app))
}
