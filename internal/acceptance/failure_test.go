package acceptance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

var everySecond = modulith.Resubmit{Schedule: "@every 1s", OlderThan: time.Nanosecond}

func TestAFailingEventIsRetriedQuicklyThenByCronThenGoesDead(t *testing.T) {
	w := newWorld(t)
	var attempts journal[listener.Info]
	var mended atomic.Bool
	app := w.start(modulith.Config{Resubmit: everySecond}, listener.On("a", func(ctx context.Context, _ Thing) error {
		if _ = attempts.note(ctx, listener.Delivery(ctx)); mended.Load() {
			return nil
		}
		return errBroken
	}, listener.Retry(time.Millisecond, time.Millisecond)))
	app.publish(Thing{Key: "k"})
	seen := attempts.await(w, 4)
	for i, info := range seen {
		want := listener.Info{EventID: seen[0].EventID, PublicationID: 1, Event: "shop.Thing", Version: 1, Key: "k", Attempt: i + 1, PublishedAt: seen[0].PublishedAt}
		require.Equal(t, want, info)
	}

	w.exec(`UPDATE {schema}.publication SET first_failed_at = first_failed_at - interval '72 hours'`)
	dead := w.awaitRows(1, in(registry.Dead))[0]
	require.Equal(t, "broken", dead.LastError)
	w.await("it is logged", func() bool { return strings.Contains(w.log.String(), "is dead") })
	require.Zero(t, w.resubmit(registry.Filter{}), "only a person revives it")

	mended.Store(true)
	require.Equal(t, 1, w.resubmit(in(registry.Dead)))
	w.awaitOwed(0)
}

func TestErrorKindsChooseTheTreatment(t *testing.T) {
	w := newWorld(t)
	app := w.start(modulith.Config{}, listener.On("a", func(_ context.Context, e Thing) error {
		return map[string]error{
			"permanent": fmt.Errorf("wrapped: %w", listener.Permanent(errBroken)),
			"later":     listener.RetryAfter(errBroken, time.Hour),
			"nil":       errors.Join(listener.Permanent(nil), listener.Unavailable(nil)),
		}[e.Key]
	}))
	app.publish(Thing{Key: "later"}, Thing{Key: "permanent"}, Thing{Key: "nil"})
	require.Equal(t, 1, w.awaitRows(1, in(registry.Dead))[0].Attempts)
	w.await("one waits", func() bool { return w.number(`SELECT count(*) FROM {schema}.publication WHERE hold = 'asked'`) == 1 })
	require.Zero(t, w.resubmit(registry.Filter{}))
	later := w.awaitRows(1, in(registry.Pending))[0]
	require.Zero(t, later.Attempts)
	require.Equal(t, time.Hour, later.DueAt.Sub(later.LastFailedAt))
}

func TestAnUnavailableDependencyIsProbedAndChargesNothing(t *testing.T) {
	w := newWorld(t)
	var up atomic.Bool
	var calls atomic.Int64
	var got journal[Thing]
	config := modulith.Config{Resubmit: modulith.Resubmit{GiveUpAfter: time.Millisecond}}
	w.start(config, listener.On("a", func(ctx context.Context, e Thing) error {
		if calls.Add(1); !up.Load() || listener.Delivery(ctx).Attempt != 1 {
			return listener.Unavailable(errBroken)
		}
		return got.note(ctx, e)
	})).publish(things(200, 2)...)
	w.await("it has probed", func() bool {
		return w.number(`SELECT count(*) FROM {schema}.publication WHERE last_error = 'broken'`) >= 3
	})
	require.Less(t, calls.Load(), int64(100), "it backs off")
	require.Equal(t, 400, w.count(in(registry.Pending)))
	up.Store(true)
	w.awaitOwed(0)
	requireInOrder(t, 400, got.all())
}

func TestOneBadEventInABatchHoldsOnlyItsKey(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		effect := w.effects()
		var largest atomic.Int64
		batch := listener.OnBatch("a", func(ctx context.Context, tx bun.IDB, events []Thing) error {
			largest.Store(max(largest.Load(), int64(len(events))))
			for i, e := range events {
				if err := effect(ctx, tx, e); err != nil || e == (Thing{Key: "k3", N: 2}) || listener.Deliveries(ctx)[i].Key != e.Key {
					return errBroken
				}
			}
			return nil
		}, listener.Retry(), listener.BatchSize(64), listener.Concurrency(1))
		w.start(modulith.Config{}, batch).stop().publish(things(20, 5)...)
		w.exec(`UPDATE {schema}.publication SET payload = '{"n": "text"}' WHERE key = 'k7' AND payload LIKE '%"n":1%'`)

		w.start(modulith.Config{}, batch)
		require.Equal(w, "k3", w.awaitRows(1, in(registry.Failed))[0].Key)
		require.Equal(w, "k7", w.awaitRows(1, in(registry.Dead))[0].Key)
		w.awaitOwed(3 + 4)
		w.requireEffects(100 - 7)
		require.Greater(w, largest.Load(), int64(1))
		require.LessOrEqual(w, largest.Load(), int64(64))
	})
}

func TestMisbehavingHandlersAreRecordedAndOthersGoOn(t *testing.T) {
	w := newWorld(t)
	var got, ignoring journal[Thing]
	forever, effect := w.gate(), w.effects()
	app := w.start(modulith.Config{Workers: 2},
		listener.On("panics", func(context.Context, Thing) error { panic("boom") }, listener.Retry()),
		listener.OnTx("exits", func(ctx context.Context, tx bun.IDB, e Thing) error {
			_ = effect(ctx, tx, e)
			runtime.Goexit()
			return nil
		}, listener.Retry()),
		listener.On("waits", func(ctx context.Context, _ Thing) error { return forever.pass(ctx) },
			listener.Retry(), listener.Timeout(200*time.Millisecond), listener.Concurrency(1)),
		listener.On("ignores", func(ctx context.Context, e Thing) error {
			if _ = ignoring.note(ctx, e); e.Key == "k0" {
				<-forever.opened
			}
			return nil
		}, listener.Retry(), listener.Timeout(3*time.Second), listener.Concurrency(1)), // time enough for k1, which returns at once
		listener.On("fine", got.note))
	app.publish(things(2, 1)...)

	causes := map[string]string{"shop.panics": "panic: boom", "shop.exits": "Goexit", "shop.waits": "timed out after 200ms", "shop.ignores": "ignores its context"}
	for _, row := range w.awaitRows(7, in(registry.Failed)) {
		require.Contains(t, row.LastError, causes[row.Listener])
	}
	w.awaitOwed(7)
	require.Len(t, got.all(), 2)
	w.requireEffects(0)

	w.resubmit(registry.Filter{Listener: "shop.ignores"})
	w.awaitBeats(2)
	require.Len(t, ignoring.all(), 2, "it is not run again while it is still running")
	forever.open()
	w.awaitOwed(6)
}

func TestRetentionDeletesOnlyWhatIsCompleted(t *testing.T) {
	w := newWorld(t)
	var broken atomic.Bool
	var got journal[Thing]
	apps := make([]*instance, 2)
	for i, completion := range []registry.Completion{registry.Mark, registry.Archive} {
		apps[i] = w.start(modulith.Config{Retention: time.Millisecond, Completion: completion}, failWhile(&broken, &got))
	}
	w.awaitOwners(2)
	apps[0].publish(things(40, 2)...)
	w.awaitOwed(2)
	w.await("retention has run", func() bool { return w.number(`SELECT count(*) FROM {schema}.completed`) == 0 })
	require.Equal(t, 2, w.owed())
}

func TestANilPointerAsAnErrorIsRecordedAndKillsNothing(t *testing.T) {
	w := newWorld(t)
	w.start(modulith.Config{}, listener.On("a", func(context.Context, Thing) error {
		var err *fs.PathError
		return err
	}, listener.Retry())).publish(Thing{Key: "k"})
	w.awaitRows(1, in(registry.Failed))
}

func TestAnOutageIsProbedWhileASlowHandlerRuns(t *testing.T) {
	w := newWorld(t)
	slow := w.gate()
	var got journal[Thing]
	var blip atomic.Bool
	app := w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, e Thing) error {
		if e.Key == "slow" {
			return slow.pass(ctx)
		} else if !blip.Swap(true) {
			return listener.Unavailable(errBroken)
		}
		return got.note(ctx, e)
	}))
	app.publish(Thing{Key: "slow"})
	slow.waiting.await(w, 1)
	app.publish(Thing{Key: "k"})
	w.await("the probe runs", func() bool { return len(got.all()) == 1 })
}
