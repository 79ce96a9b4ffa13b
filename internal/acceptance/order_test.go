package acceptance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestKeysKeepTheirOrderAcrossInstancesFailuresAndLateCommits(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		var mu sync.Mutex
		dice := rand.New(rand.NewPCG(1, 2))
		trouble := func(odds int) error {
			mu.Lock()
			defer mu.Unlock()
			if n := dice.IntN(odds); n < 2 {
				return []error{errBroken, listener.RetryAfter(nil, 0)}[n]
			}
			return nil
		}
		var got journal[Thing]
		effect := w.effects()
		retry := listener.Retry(make([]time.Duration, 50)...)
		var apps []*instance
		for range 3 {
			apps = append(apps, w.start(modulith.Config{},
				listener.On("plain", func(ctx context.Context, e Thing) error {
					if err := trouble(40); err != nil {
						return err
					}
					return got.note(ctx, e)
				}, retry),
				listener.OnBatch("batch", func(ctx context.Context, tx bun.IDB, events []Thing) (err error) {
					for _, e := range events {
						err = errors.Join(err, effect(ctx, tx, e), trouble(80))
					}
					return err
				}, retry)))
		}
		var group errgroup.Group
		for key := range 12 {
			group.Go(func() (err error) {
				for n := 0; n < 60 && err == nil; n += 2 {
					app := apps[(key+n)%3]
					err = app.inTx(func(ctx context.Context, tx bun.Tx) error {
						err := app.shop.Publish(ctx, tx, Thing{Key: fmt.Sprint(key), N: n}, Thing{Key: fmt.Sprint(key), N: n + 1})
						_, late := tx.ExecContext(ctx, `SELECT pg_sleep(?)`, float64(key*n%7)/1000)
						return errors.Join(err, late)
					})
				}
				return err
			})
		}
		require.NoError(w, group.Wait())
		w.awaitOwed(0)
		requireInOrder(w, 720, got.all())
		w.requireEffects(720)
	})
}

// failWhile returns a listener that fails on the first event of key k0 for as long as broken is set.
func failWhile(broken *atomic.Bool, got *journal[Thing], options ...listener.Option) listener.Listener {
	broken.Store(true)
	return listener.On("a", func(ctx context.Context, e Thing) error {
		if e == (Thing{Key: "k0"}) && broken.Load() {
			return errBroken
		}
		return got.note(ctx, e)
	}, append(options, listener.Retry())...)
}

func TestAFailingEventHoldsItsKeyAndNothingElseUntilItGoes(t *testing.T) {
	t.Parallel()
	for name, free := range map[string]func(*world, int64){
		"resubmitted": func(w *world, _ int64) { require.Equal(w, 1, w.resubmit(registry.Filter{})) },
		"discarded": func(w *world, id int64) {
			_, err := w.registry.Discard(w.Context(), registry.Filter{IDs: []int64{id}}, "a test")
			require.NoError(w, err)
		},
		"deleted by hand": func(w *world, id int64) { w.exec(fmt.Sprint(`DELETE FROM {schema}.publication WHERE id = `, id)) },
	} {
		for _, completion := range []registry.Completion{registry.Archive, registry.Mark, registry.Delete} {
			t.Run(name+" "+completion.String(), func(t *testing.T) {
				w := newWorld(t)
				var broken atomic.Bool
				var got journal[Thing]
				app := w.start(modulith.Config{Completion: completion}, failWhile(&broken, &got))
				app.publish(things(2, 3)...)
				head := w.awaitRows(1, in(registry.Failed))[0]
				app.publish(Thing{Key: "k0", N: 3}, Thing{Key: "k1", N: 3})
				w.awaitOwed(4)
				requireInOrder(t, 4, got.all())

				if broken.Store(false); name != "resubmitted" {
					_ = got.note(t.Context(), Thing{Key: "k0"})
				}
				free(w, head.ID)
				app.publish(Thing{Key: "k0", N: 4})
				w.awaitOwed(0)
				requireInOrder(t, 9, got.all())

				completed, err := app.Archive().Count(t.Context(), registry.Filter{Key: "k1"})
				require.NoError(t, err)
				require.Equal(t, map[registry.Completion]int{registry.Archive: 4, registry.Mark: 4}[completion], completed)
			})
		}
	}
}

func TestUnorderedListenersAndKeylessEventsPassAFailure(t *testing.T) {
	w := newWorld(t)
	var broken atomic.Bool
	var got journal[Thing]
	app := w.start(modulith.Config{}, failWhile(&broken, &got, listener.Unordered()))
	app.publish(things(1, 3)...)
	w.awaitRows(1, in(registry.Failed))
	app.publish(Thing{Key: "k0", N: 3})
	w.awaitOwed(1)

	gate := w.gate()
	w.start(modulith.Config{}, listener.On("b", func(ctx context.Context, _ Thing) error { return gate.pass(ctx) })).publish(Thing{}, Thing{})
	gate.waiting.await(w, 2)
}

type (
	orderEvent interface{ order() string }
	Placed     struct {
		Order string `event:"key"`
	}
	Cancelled struct {
		Order string `event:"key"`
	}
)

func (e Placed) order() string     { return e.Order }
func (e *Cancelled) order() string { return e.Order }

func TestAnInterfaceListenerGetsSeveralTypesInOneOrder(t *testing.T) {
	w := newWorld(t)
	var got journal[orderEvent]
	app := w.bare(modulith.Config{}).withThing().declare(modules.Event[Placed]("Placed"), modules.Event[Cancelled]("Cancelled"))
	app.start(listener.On("a", func(ctx context.Context, e orderEvent) error {
		if _, placed := e.(Placed); placed && listener.Delivery(ctx).Attempt == 1 {
			return errBroken
		}
		return got.note(ctx, e)
	}))
	app.publish(Placed{"1"}, Thing{Key: "1"}, Cancelled{"1"})
	w.awaitOwed(0)
	require.Equal(t, []orderEvent{Placed{"1"}, &Cancelled{"1"}}, got.all())
}

func TestOtherKeysPassASlowKeyThatFillsTheWindow(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	gate := w.gate()
	app := w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, e Thing) error {
		if e == (Thing{Key: "k0"}) {
			_ = gate.pass(ctx)
		}
		return got.note(ctx, e)
	}))
	app.publish(append(things(1, 8000), Thing{Key: "other"})...)
	require.Equal(t, []Thing{{Key: "other"}}, got.await(w, 1))
	app.publish(Thing{Key: "k0", N: 8000}, Thing{Key: "other", N: 1})
	got.await(w, 2)
	gate.open()
	w.awaitOwed(0)
	requireInOrder(t, 8003, got.all())
}

func TestDiscardedEventsThatWereQueuedAreNotDelivered(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	gate := w.gate()
	app := w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, e Thing) error {
		return errors.Join(gate.pass(ctx), got.note(ctx, e))
	}))
	app.publish(things(1, 5)...)
	gate.waiting.await(w, 1)
	_, err := w.registry.Discard(t.Context(), registry.Filter{Key: "k0"}, "a test")
	require.NoError(t, err)
	w.awaitBeats(3) // there is a sweep among them, even if one comes early or late
	gate.open()
	app.publish(Thing{Key: "k0", N: 1})
	w.awaitOwed(0)
	requireInOrder(t, 2, got.all())
}
