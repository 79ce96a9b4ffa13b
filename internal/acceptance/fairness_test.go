package acceptance

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

func TestNewEventsGoAheadOfAMassOfFailingOnes(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	slow := w.gate()
	a := listener.On("a", func(ctx context.Context, e Thing) error {
		if e.Key != "new" {
			return errors.Join(slow.pass(ctx), errBroken)
		}
		return got.note(ctx, e)
	})
	w.start(modulith.Config{}, a).stop().publish(things(50000, 1)...)
	w.exec(`UPDATE {schema}.publication SET hold = 'error', state = 'failed', attempts = 4, first_failed_at = now()`)
	require.Equal(t, 50000, w.resubmit(registry.Filter{}))

	app := w.start(modulith.Config{}, a)
	slow.waiting.await(w, 12)
	app.publish(Thing{Key: "new"})
	got.await(w, 1)

	slow.open()
	slow.waiting.await(w, 1000)
	app.publish(Thing{Key: "new", N: 1})
	requireInOrder(t, 2, got.await(w, 2))
}

func TestSlowListenersLeaveWorkersAndConnectionsToOthers(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	gate := w.gate()
	app := w.bare(modulith.Config{Workers: 24}).withThing()
	app.db.SetMaxOpenConns(10)
	for i := range 3 {
		app.shop.Listen(
			listener.On(fmt.Sprint("slow", i), func(ctx context.Context, _ Thing) error { return gate.pass(ctx) }))
	}
	app.start(
		listener.OnTx("slowtx", func(ctx context.Context, _ bun.IDB, _ Thing) error { return gate.pass(ctx) }),
		listener.OnTx("quick", func(ctx context.Context, _ bun.IDB, e Thing) error { return got.note(ctx, e) },
			listener.When(func(e Thing) bool { return e.Key == "late" })))
	app.publish(things(100, 1)...)
	gate.waiting.await(w, 12)
	w.awaitBeats(1)

	app.publish(Thing{Key: "late"})
	got.await(w, 1)
	require.LessOrEqual(t, len(gate.waiting.all()), 24)
}

func (w *world) withPool(n int) *instance {
	db := pgtest.DB(w)
	db.SetMaxOpenConns(n)
	return w.bareOn(db, modulith.Config{}).withThing()
}

func TestSlowRetriesLeaveAConnectionForNewEvents(t *testing.T) {
	w := newWorld(t)
	slow := w.gate()
	var got journal[Thing]
	app := w.withPool(20).start(listener.OnTx("a", func(ctx context.Context, _ bun.IDB, e Thing) error {
		if e.Key == "new" {
			return got.note(ctx, e)
		} else if listener.Delivery(ctx).Attempt == 1 {
			return errBroken
		}
		return slow.pass(ctx)
	}, listener.Retry()))
	app.publish(things(30, 1)...)
	w.awaitRows(30, in(registry.Failed))
	w.resubmit(registry.Filter{})
	slow.waiting.await(w, 3)
	w.awaitBeats(1)
	app.publish(Thing{Key: "new"})
	w.await("the new event is delivered", func() bool { return len(got.all()) == 1 })
}

func TestTwoSlowListenersLeaveAConnectionToAThird(t *testing.T) {
	w := newWorld(t)
	slow := w.gate()
	var got journal[Thing]
	wait := func(ctx context.Context, _ bun.IDB, _ Thing) error { return slow.pass(ctx) }
	app := w.withPool(10).start(listener.OnTx("a", wait), listener.OnTx("b", wait),
		listener.OnTx("c", func(ctx context.Context, _ bun.IDB, e Thing) error { return got.note(ctx, e) }))
	to := func(id string, events ...any) {
		require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error { return app.shop.PublishTo(ctx, tx, id, events...) }))
	}
	to("shop.a", things(10, 1)...)
	slow.waiting.await(w, 2)
	w.awaitBeats(1)
	to("shop.b", things(10, 1)...)
	w.awaitBeats(2)
	to("shop.c", Thing{Key: "k"})
	w.await("the third is delivered", func() bool { return len(got.all()) == 1 })
}

func TestNewEventsAreDeliveredDuringARecoveryThatSpansManyIDs(t *testing.T) {
	t.Parallel()
	for _, step := range []int{1, 2000} { // other listeners' rows, long completed, took the ids between
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			w := newWorld(t)
			const old = 4000
			var recovered, before atomic.Int64
			a := listener.On("a", func(_ context.Context, e Thing) error {
				if e.Key == "new" {
					before.Store(recovered.Load())
				} else {
					time.Sleep(20 * time.Millisecond)
					recovered.Add(1)
				}
				return nil
			}, listener.Concurrency(2)) // so that a quarter of the recovery outlasts any slow read
			publisher := w.start(modulith.Config{PublishOnly: true}, a)
			w.exec(fmt.Sprint(`ALTER TABLE {schema}.publication ALTER id SET INCREMENT BY `, step))
			publisher.publish(things(old, 1)...)
			w.exec(`UPDATE {schema}.publication SET hold = 'error', state = 'failed', attempts = 4`)
			app := w.start(modulith.Config{}, a)
			w.awaitBeats(2)
			w.resubmit(registry.Filter{})
			w.await("the recovery has begun", func() bool { return recovered.Load() > 20 })
			app.publish(Thing{Key: "new"})
			at := recovered.Load()
			w.await("the new event is delivered", func() bool { return before.Load() > 0 })
			require.Less(t, before.Load()-at, int64(old/4), "old events that went ahead of the new one")
		})
	}
}
