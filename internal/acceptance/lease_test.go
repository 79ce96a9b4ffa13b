package acceptance

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

// shortLease is for tests that pass whether or not a slow machine lets it lapse.
const shortLease = 2 * time.Second

func TestInstancesStartTogetherOnNothingAndOnABacklog(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		var got journal[Thing]
		together := func() (apps []*instance) {
			var group errgroup.Group
			for range 3 {
				app := w.bare(modulith.Config{}).withThing()
				app.shop.Listen(listener.On("a", got.note))
				apps = append(apps, app)
				group.Go(func() error { return app.Start(w.Context()) })
			}
			require.NoError(w, group.Wait())
			return apps
		}
		apps := together()
		w.awaitOwners(3)
		for _, app := range apps {
			app.stop()
		}
		apps[0].publish(things(100, 100)...)
		together()
		w.awaitOwed(0)
		requireInOrder(w, 10000, got.all())
		require.Equal(w, 1, w.number(`SELECT count(*) FROM {schema}.migration`))
		require.Empty(w, w.log.String())
	})
}

func TestAHandlerThatOutlastsFiveLeasesRunsOnce(t *testing.T) {
	w := newWorld(t)
	gate := w.gate()
	var starts journal[time.Time]
	var running atomic.Int64
	slow := listener.On("a", func(ctx context.Context, e Thing) error {
		if e.Key == "retried" && listener.Delivery(ctx).Attempt == 1 {
			return errBroken
		}
		_ = starts.note(ctx, time.Now())
		running.Add(1)
		defer running.Add(-1)
		return gate.pass(ctx)
	})
	config := modulith.Config{Lease: shortLease, Resubmit: everySecond}
	w.start(config, slow).publish(Thing{Key: "fresh"}, Thing{Key: "retried"})
	starts.await(w, 2)
	w.start(config, slow)
	w.awaitOwners(2)
	// A machine that stalls loses so short a lease. Then, and only then, the handlers may start again.
	w.await("both have run for five leases", func() bool {
		return running.Load() == 2 && time.Since(slices.MaxFunc(starts.all(), time.Time.Compare)) > 5*shortLease
	})
	gate.open()
	w.awaitOwed(0)
	w.await("each repeat has a lost lease as its cause", func() bool {
		return len(starts.all()) <= 2+2*strings.Count(w.log.String(), "the lease was lost")
	})
}

func TestALeaseIsRenewedWhileEveryPooledConnectionIsBusy(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		gate := w.gate()
		slow := listener.On("a", func(ctx context.Context, _ Thing) error { return gate.pass(ctx) })
		app := w.bare(modulith.Config{}).withThing()
		app.db.SetMaxOpenConns(4)
		app.start(slow).publish(things(8, 1)...)
		gate.waiting.await(w, 8)
		var taken []*sql.Conn
		for range 3 {
			conn, err := app.db.DB.Conn(w.Context())
			require.NoError(w, err)
			taken = append(taken, conn)
		}
		gate.open()
		w.start(modulith.Config{}, slow)
		w.awaitBeats(5)
		require.Equal(w, 8, w.owed(), "no connection is free to store a completion")
		require.Equal(w, 2, w.number(`SELECT count(*) FROM {schema}.instance WHERE until > now()`))
		for _, conn := range taken {
			require.NoError(w, conn.Close())
		}
		w.awaitOwed(0)
		require.Len(w, gate.waiting.all(), 8)
	})
}

func TestAWorkerThatLostItsLeaseCannotCompleteFailOrCommit(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]error{"complete": nil, "fail": listener.Permanent(errBroken)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			effect, first, again := w.effects(), w.gate(), w.gate()
			var calls atomic.Int64
			handle := func(ctx context.Context) error {
				if calls.Add(1) > 2 {
					return again.pass(ctx)
				}
				return errors.Join(first.pass(context.WithoutCancel(ctx)), outcome)
			}
			// Under so long a lease, only the table knows at first that it is gone.
			w.start(modulith.Config{Lease: time.Hour},
				listener.On("plain", func(ctx context.Context, _ Thing) error { return handle(ctx) }),
				listener.OnTx("tx", func(ctx context.Context, tx bun.IDB, e Thing) error {
					return errors.Join(effect(ctx, tx, e), handle(ctx))
				})).publish(Thing{Key: "k"})
			first.waiting.await(w, 2)
			w.exec(`UPDATE {schema}.lease SET until = now()`)
			first.open()

			again.waiting.await(w, 2)
			require.Equal(t, 2, w.count(in(registry.Pending)))
			w.requireEffects(0)
			again.open()
			w.awaitOwed(0)
			w.requireEffects(1)
		})
	}
}

func TestHandlersAreCancelledWhenTheLeaseCannotBeRenewed(t *testing.T) {
	w := newWorld(t)
	var cancelled journal[Thing]
	gate := w.gate()
	w.start(modulith.Config{Lease: shortLease}, listener.On("a", func(ctx context.Context, e Thing) error {
		if err := gate.pass(ctx); err != nil {
			return errors.Join(err, cancelled.note(ctx, e))
		}
		return nil
	})).publish(Thing{})
	gate.waiting.await(w, 1)

	require.NoError(t, w.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.ExecContext(ctx, w.sql(`SELECT FROM {schema}.lease FOR UPDATE`))
		cancelled.await(w, 1)
		return err
	}))
	gate.open()
	w.awaitOwed(0)
}

func TestStopCompletesWhatFinishedAndReleasesTheRestUncharged(t *testing.T) {
	w := newSerialWorld(t)
	require.NoError(t, w.db.Ping())
	finishing, stuck := w.gate(), w.gate()
	app := w.bare(modulith.Config{Lease: time.Hour}).withThing()
	before := goleak.IgnoreCurrent()
	app.start(listener.OnTx("tx", func(ctx context.Context, _ bun.IDB, _ Thing) error { return stuck.pass(ctx) }),
		listener.On("plain", func(ctx context.Context, e Thing) error {
			return map[string]*gate{"k0": finishing, "k1": stuck}[e.Key].pass(ctx)
		}))
	app.publish(things(2, 2)...)
	finishing.waiting.await(w, 1)
	stuck.waiting.await(w, 3)

	deadline, reach := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- app.Stop(deadline) }()
	w.await("the shards are handed over", func() bool { return w.number(`SELECT count(*) FROM {schema}.member WHERE shards <> 0`) == 0 })
	finishing.open()
	w.awaitOwed(7)
	reach()
	require.ErrorIs(t, <-stopped, context.Canceled)

	require.Len(t, finishing.waiting.all(), 1, "nothing new was started")
	require.Zero(t, w.number(`SELECT count(*) FROM {schema}.instance`))
	require.Zero(t, w.number(`SELECT count(*) FROM {schema}.publication WHERE attempts > 0 OR last_error IS NOT NULL`))
	w.await("its goroutines have ended", func() bool { return goleak.Find(before) == nil })

	var got journal[Thing]
	w.start(modulith.Config{}, listener.On("plain", ignore), listener.On("tx", got.note))
	w.awaitOwed(0)
	requireInOrder(t, 4, got.all())
}

func TestARollingRestartRepeatsNothingAndASlowHandlerHoldsOnlyItsKey(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	slow := w.gate()
	a := listener.On("a", func(ctx context.Context, e Thing) error {
		if e == (Thing{Key: "slow"}) {
			_ = slow.pass(ctx)
		}
		return got.note(ctx, e)
	})
	apps := []*instance{w.start(modulith.Config{}, a), w.start(modulith.Config{}, a), w.start(modulith.Config{}, a)}
	w.awaitOwners(3)
	apps[0].publish(Thing{Key: "slow"}, Thing{Key: "slow", N: 1})
	slow.waiting.await(w, 1)

	var replaced atomic.Bool
	var load, stops errgroup.Group
	rounds := 0
	load.Go(func() (err error) {
		for ; !replaced.Load() && rounds < 2000 && err == nil; rounds++ {
			var round []any
			for key := range 256 { // enough for the slow key's shard to have others
				round = append(round, Thing{Key: fmt.Sprint(key), N: rounds})
			}
			err = apps[0].tryPublish(round...)
			time.Sleep(10 * time.Millisecond)
		}
		return err
	})
	for _, app := range apps {
		stops.Go(func() error { return app.Stop(t.Context()) })
		w.start(modulith.Config{}, a)
		w.await("it is replaced", func() bool {
			return w.number(`SELECT count(*) FROM {schema}.member WHERE staying`) == 3
		})
		w.awaitOwners(3)
	}
	replaced.Store(true)
	require.NoError(t, load.Wait())
	w.awaitOwed(2)

	slow.open()
	require.NoError(t, stops.Wait())
	w.awaitOwed(0)
	requireInOrder(t, 2+256*rounds, got.all())
	require.Len(t, slow.waiting.all(), 1)
}

func TestALateReplyToAReadRepeatsNothingAfterShardsLeftAndCameBack(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	a := listener.On("a", got.note)
	w.start(modulith.Config{PublishOnly: true}, a).publish(things(40, 2)...)
	// The first read's reply is held up, as by the network, until the table "go" has a row.
	w.exec(`CREATE SEQUENCE {schema}.reads; CREATE TABLE {schema}.go ();
		ALTER FUNCTION {schema}.read RENAME TO prompt_read;
		CREATE FUNCTION {schema}.read(a bigint, b int, c bigint, d boolean, e bigint, f pg_snapshot, g bytea[], h int, i bigint, j bigint)
		RETURNS SETOF {schema}.delivery LANGUAGE plpgsql AS $$ BEGIN
			RETURN QUERY SELECT * FROM {schema}.prompt_read(a, b, c, d, e, f, g, h, i, j);
			IF nextval('{schema}.reads') = 1 THEN
				WHILE NOT EXISTS (SELECT FROM {schema}.go) LOOP PERFORM pg_sleep(0.01); END LOOP;
			END IF;
		END $$`)
	w.start(modulith.Config{}, a)
	w.await("it reads", func() bool { return w.number(`SELECT is_called::int FROM {schema}.reads`) == 1 })
	visitor := w.start(modulith.Config{}, a)
	got.await(w, 20)
	visitor.stop()
	w.awaitOwners(1)
	w.awaitBeats(1)
	w.exec(`INSERT INTO {schema}.go DEFAULT VALUES`)
	w.awaitOwed(0)
	w.awaitBeats(1)
	requireInOrder(t, 80, got.all())
}
