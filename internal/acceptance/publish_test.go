package acceptance

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestListenersRunOnlyAfterTheCommitAndNeverAfterARollback(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		var got journal[Thing]
		app := w.start(modulith.Config{}, listener.On("a", got.note), listener.On("b", ignore))
		open, err := app.db.BeginTx(w.Context(), nil)
		require.NoError(w, err)
		require.NoError(w, app.shop.Publish(w.Context(), open, Thing{Key: "open"}))
		var rows int
		require.NoError(w, open.QueryRow(w.sql(`SELECT count(*) FROM {schema}.publication`)).Scan(&rows))
		require.Equal(w, 2, rows, "one row for each listener")

		require.ErrorIs(w, app.inTx(func(ctx context.Context, tx bun.Tx) error {
			require.NoError(w, app.shop.Publish(ctx, tx, Thing{Key: "rolled back"}))
			return errBroken
		}), errBroken)
		require.NoError(w, app.inTx(func(ctx context.Context, tx bun.Tx) error {
			require.ErrorIs(w, tx.RunInTx(ctx, nil, func(ctx context.Context, savepoint bun.Tx) error {
				require.NoError(w, app.shop.Publish(ctx, savepoint, Thing{Key: "savepoint"}))
				return errBroken
			}), errBroken)
			return app.shop.Publish(ctx, &tx, &Thing{Key: "outer"})
		}))
		w.awaitOwed(0)
		require.Equal(w, []Thing{{Key: "outer"}}, got.all(), "an open transaction holds nothing back")

		require.NoError(w, open.Commit())
		w.awaitOwed(0)
		require.Equal(w, []Thing{{Key: "outer"}, {Key: "open"}}, got.all())
	})
}

func TestEqualEventsAreSeparatePublications(t *testing.T) {
	w := newWorld(t)
	var ids journal[uuid.UUID]
	w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, _ Thing) error {
		if _ = ids.note(ctx, listener.Delivery(ctx).EventID); len(ids.all()) == 2 {
			return errBroken
		}
		return nil
	}, listener.Retry())).publish(Thing{Key: "k"}, Thing{Key: "k"})

	failed := w.awaitRows(1, in(registry.Failed))
	require.Equal(t, 1, w.owed())
	require.NotEqual(t, ids.all()[0], ids.all()[1])
	require.Equal(t, ids.all()[1], failed[0].EventID)
}

func TestPublishRefusesAnythingButALiveTransactionOfItsDatabase(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		app := w.bare(modulith.Config{PublishOnly: true}).withThing()
		require.ErrorIs(w, app.tryPublish(Thing{}), modules.ErrNotStarted)
		app.start(listener.On("a", ignore))

		finished, err := app.db.Begin()
		require.NoError(w, err)
		require.NoError(w, finished.Commit())
		elsewhere, err := url.Parse(pgtest.URL(w))
		require.NoError(w, err)
		elsewhere.Path = "template1"
		other, err := sql.Open("pgx", elsewhere.String())
		require.NoError(w, err)
		defer other.Close()
		foreign, err := bun.NewDB(other, pgdialect.New()).Begin()
		require.NoError(w, err)
		defer func() { require.NoError(w, foreign.Rollback()) }()

		for db, want := range map[bun.IDB]error{
			nil: modules.ErrNoTransaction, app.db: modules.ErrNoTransaction, bun.Tx{}: modules.ErrNoTransaction,
			(*bun.Tx)(nil): modules.ErrNoTransaction, finished: modules.ErrTransactionDone, foreign: modules.ErrWrongDatabase,
		} {
			require.ErrorIs(w, app.shop.Publish(w.Context(), db, Thing{}), want)
		}
		require.Zero(w, w.owed())

		app.stop().publish(Thing{})
		require.Equal(w, 1, w.owed(), "it still publishes after Stop")
	})
}

type Awkward struct {
	Key   string  `json:"key" event:"key"`
	Text  string  `json:"text"`
	Big   int64   `json:"big"`
	Ratio float64 `json:"ratio"`
}

func TestAwkwardValuesArriveEqual(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		const text = "nul\x00 'single' \"double\" ? ?0 $1 \\u0000 \\ -- {a,b} 🙂"
		small, large := Awkward{Key: text, Text: text, Big: math.MaxInt64}, Awkward{Key: text, Text: strings.Repeat(text, 1<<20/len(text))}
		var got journal[Awkward]
		app := w.bare(modulith.Config{}).declare(modules.Event[Awkward]("Awkward"))
		app.start(listener.On("a", func(ctx context.Context, e Awkward) error {
			if info := listener.Delivery(ctx); info.Attempt == 1 || info.Key != text {
				return fmt.Errorf("%s \xff", text)
			}
			return got.note(ctx, e)
		}, listener.Retry(0)))
		app.publish(small)
		app.publish(large)
		app.publish(large, small)
		require.Equal(w, []Awkward{small, large, large, small}, got.await(w, 4))
	})
}

func TestOneCallPublishesAHundredThousandEvents(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		var got journal[Thing]
		w.start(modulith.Config{Lease: pgtest.Lease}, listener.On("a", got.note)).publish(things(100, 1000)...)
		w.awaitOwed(0)
		requireInOrder(w, 100000, got.all())
	})
}

func TestAPublishThatTimesOutSaysWhatToDoAndLeavesNoRow(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		app := w.start(modulith.Config{PublishOnly: true}, listener.On("a", func(context.Context, Thing) error { return nil }))
		lock, err := w.db.BeginTx(w.Context(), nil)
		require.NoError(w, err)
		_, err = lock.ExecContext(w.Context(), `LOCK ?.publication`, bun.Ident(w.schema))
		require.NoError(w, err)

		err = app.inTx(func(ctx context.Context, tx bun.Tx) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return app.shop.Publish(ctx, tx, things(2, 1)...)
		})
		require.ErrorContains(w, err, "no reply in time; split a large call")
		require.NoError(w, lock.Rollback())
		require.Zero(w, w.owed())
	})
}

func TestABadEventFailsTheWholeCallAndNamesTheCause(t *testing.T) {
	w := newWorld(t)
	app := w.bare(modulith.Config{MaxPayload: 100, PublishOnly: true}).declare(modules.Event[Awkward]("Awkward"))
	app.start(listener.On("a", func(context.Context, Awkward) error { return nil }))
	require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error {
		err := app.shop.Publish(ctx, tx, Awkward{}, Awkward{Text: strings.Repeat("secret", 20)})
		require.ErrorIs(t, err, modules.ErrTooLarge)
		require.Regexp(t, `shop\.Awkward.*MaxPayload is 100`, err.Error())
		require.NotContains(t, err.Error(), "secret")

		err = app.shop.Publish(ctx, tx, Awkward{}, Awkward{Ratio: math.NaN()})
		require.ErrorIs(t, err, modules.ErrUnencodable)
		require.ErrorContains(t, err, "shop.Awkward")
		require.ErrorIs(t, app.shop.Publish(ctx, tx, Awkward{}, Thing{}), modules.ErrUndeclared)
		require.ErrorIs(t, app.shop.Publish(ctx, tx, nil), modules.ErrUndeclared)
		return nil
	}))
	require.Zero(t, w.owed())
}

func TestAListenerGetsThePublishedValueAndOutlivesTheRequest(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	gate := w.gate()
	app := w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, e *Thing) error {
		return errors.Join(gate.pass(ctx), ctx.Err(), got.note(ctx, *e))
	}))
	request, cancel := context.WithCancel(t.Context())
	require.NoError(t, app.db.RunInTx(request, nil, func(ctx context.Context, tx bun.Tx) error {
		e := &Thing{Key: "k", N: 1}
		defer func() { e.N = 2 }()
		return app.shop.Publish(ctx, tx, e)
	}))
	gate.waiting.await(w, 1)
	cancel()
	gate.open()
	w.awaitOwed(0)
	require.Equal(t, []Thing{{Key: "k", N: 1}}, got.all())
}

func TestATransactionalListenersWritesAndFollowUpsHappenOnce(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		effect := w.effects()
		var followUps journal[Awkward]
		app := w.bare(modulith.Config{}).withThing().declare(modules.Event[Awkward]("FollowUp"))
		app.start(listener.On("then", followUps.note), listener.OnTx("first", func(ctx context.Context, tx bun.IDB, e Thing) error {
			if err := errors.Join(effect(ctx, tx, e), app.shop.Publish(ctx, tx, Awkward{})); err != nil {
				return err
			}
			switch listener.Delivery(ctx).Attempt {
			case 1:
				return errBroken
			case 2: // a swallowed error has aborted the transaction
				_, _ = tx.ExecContext(ctx, `SELECT 1/0`)
			}
			return nil
		}, listener.Retry(0, 0)))
		app.publish(Thing{Key: "k"})
		w.awaitOwed(0)
		w.requireEffects(1)
		require.Len(w, followUps.all(), 1)
	})
}

func TestSerializablePublishersDoNotConflict(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	app := w.start(modulith.Config{}, listener.On("a", got.note))
	var group errgroup.Group
	for key := range 16 {
		group.Go(func() (err error) {
			for n := 0; n < 30 && err == nil; n++ {
				err = app.db.RunInTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSerializable}, func(ctx context.Context, tx bun.Tx) error {
					return app.shop.Publish(ctx, tx, Thing{Key: fmt.Sprint(key), N: n})
				})
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	w.awaitOwed(0)
	requireInOrder(t, 16*30, got.all())
}

func TestAProcessWithoutTheListenersCodeRecordsForItUntilItIsRetired(t *testing.T) {
	w := newWorld(t)
	script := w.start(modulith.Config{PublishOnly: true})
	script.publish(Thing{N: -1})
	require.Zero(t, w.owed())

	var got journal[Thing]
	even := listener.On("even", got.note, listener.When(func(e Thing) bool { return e.N%2 == 0 }))
	w.start(modulith.Config{}, even).stop().publish(Thing{N: 0}, Thing{N: 1})
	require.Equal(t, 1, w.owed(), "where the code is, the condition saves the row")
	script.publish(Thing{N: 2}, Thing{N: 3})
	require.Equal(t, 3, w.owed())

	running := w.start(modulith.Config{}, even)
	w.awaitOwed(0)
	require.ElementsMatch(t, []Thing{{N: 0}, {N: 2}}, got.all())

	running.stop()
	_, err := w.registry.Retire(t.Context(), "shop.even")
	require.NoError(t, err)
	script.publish(Thing{N: 4})
	require.Zero(t, w.owed())
}

func TestAConditionThatPanicsFailsItsListenerNotThePublisher(t *testing.T) {
	w := newWorld(t)
	w.start(modulith.Config{}, listener.On("a", ignore, listener.Retry(), listener.When(func(Thing) bool { panic("no") }))).publish(Thing{})
	require.Contains(t, w.awaitRows(1, in(registry.Failed))[0].LastError, "panic: no")
}

func TestMetadataReachesTheHandlerAndItsNestedTransactions(t *testing.T) {
	w := newWorld(t)
	var tenant atomic.Value
	app := w.start(modulith.Config{Propagator: propagation.Baggage{}}, listener.OnTx("a", func(ctx context.Context, tx bun.IDB, _ Thing) error {
		return tx.RunInTx(ctx, nil, func(ctx context.Context, _ bun.Tx) error {
			tenant.Store(baggage.FromContext(ctx).Member("tenant").Value() + " " + listener.Delivery(ctx).Metadata["baggage"])
			return nil
		})
	}))
	bag, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error {
		return app.shop.Publish(baggage.ContextWithBaggage(ctx, bag), tx, Thing{})
	}))
	w.awaitOwed(0)
	require.Equal(t, "acme tenant=acme", tenant.Load())
}

func TestPublishToFeedsOneListener(t *testing.T) {
	w := newWorld(t)
	var old, added journal[Thing]
	app := w.start(modulith.Config{}, listener.On("old", old.note), listener.On("added", added.note))
	require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error {
		require.ErrorIs(t, app.shop.PublishTo(ctx, tx, "shop.absent", Thing{}), modules.ErrNotSubscribed)
		require.ErrorIs(t, app.shop.PublishTo(ctx, tx, "", Thing{}), modules.ErrNotSubscribed)
		return app.shop.PublishTo(ctx, tx, "shop.added", things(2, 3)...)
	}))
	w.awaitOwed(0)
	requireInOrder(t, 6, added.all())
	require.Empty(t, old.all())
}

func TestADelayedEventWaitsWithoutHoldingItsKeyAndCanBeCancelled(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		var got journal[Thing]
		app := w.start(modulith.Config{}, listener.On("a", got.note))
		var cancelled, fired uuid.UUID
		require.NoError(w, app.inTx(func(ctx context.Context, tx bun.Tx) (err error) {
			_, err = app.shop.PublishAt(ctx, tx, time.Time{}, Thing{})
			require.ErrorIs(w, err, modules.ErrNoTime)
			fired, err = app.shop.PublishAfter(ctx, tx, 2*time.Hour, Thing{Key: "k", N: 2})
			require.NoError(w, err)
			_, err = app.shop.PublishAt(ctx, tx, time.Now().Add(time.Hour), Thing{Key: "k", N: 1})
			require.NoError(w, err)
			cancelled, err = app.shop.PublishAfter(ctx, tx, time.Hour, Thing{Key: "k", N: -1})
			return errors.Join(err, app.shop.Publish(ctx, tx, Thing{Key: "k"}))
		}))
		cancel := func(id uuid.UUID, outcome error) (was bool) {
			require.Equal(w, outcome, app.inTx(func(ctx context.Context, tx bun.Tx) (err error) {
				was, err = app.shop.Cancel(ctx, tx, id)
				return cmp.Or(err, outcome)
			}))
			return was
		}
		w.resubmit(registry.Filter{})
		w.awaitBeats(1)
		require.Len(w, got.await(w, 1), 1)
		require.True(w, cancel(fired, errBroken), "but it is rolled back")
		require.True(w, cancel(cancelled, nil))

		w.exec(`UPDATE {schema}.delayed SET due_at = due_at - interval '3 hours'`)
		got.await(w, 3)
		w.awaitOwed(0)
		requireInOrder(w, 3, got.all())
		require.False(w, cancel(fired, nil))
	})
}

func TestMetadataPastItsLimitIsRefused(t *testing.T) {
	w := newWorld(t)
	app := w.start(modulith.Config{Propagator: bulkyPropagator{}, PublishOnly: true})
	require.ErrorIs(t, app.tryPublish(Thing{}), modules.ErrTooLarge)
}

type bulkyPropagator struct{ propagation.Baggage }

func (bulkyPropagator) Inject(_ context.Context, carrier propagation.TextMapCarrier) {
	carrier.Set("bulk", strings.Repeat("x", 64<<10))
}
