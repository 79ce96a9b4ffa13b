package acceptance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

func TestEveryWiringMistakeIsInOneErrorAndNothingIsStored(t *testing.T) {
	w := newWorld(t)
	type (
		Annotated struct {
			_ struct{} `externalize:"things"`
		}
		BadTag struct {
			ID int `event:"kee"`
		}
		Lossy struct{ Reply chan int }
	)
	app := w.bare(modulith.Config{Resubmit: modulith.Resubmit{Schedule: "0 0 30 2 *"}, Lease: 10, Retention: 30}).withThing()
	app.db.SetMaxOpenConns(1)
	app.Module("two words")
	app.declare(modules.Event[Annotated]("Annotated"), modules.Event[BadTag]("BadTag"), modules.Event[Lossy]("Lossy"),
		modules.Event[Placed]("Placed", modules.Key(func(Thing) string { return "" })))
	app.shop.Listen(listener.On("twice", ignore), listener.On("twice", ignore), listener.Listener{},
		listener.On("undeclared", func(context.Context, Awkward) error { return nil }),
		listener.On("nobody", func(context.Context, fmt.Stringer) error { return nil }),
		listener.On("other", ignore, listener.When(func(Placed) bool { return true }), listener.Formerly("twice")),
		listener.On[Thing]("options", nil, listener.Concurrency(0), listener.Timeout(30), listener.Retry(-1), listener.BatchSize(5)))

	var wiring *modulith.WiringError
	require.ErrorAs(t, app.Start(t.Context()), &wiring)
	for _, want := range []string{
		"never comes", "Config.Lease", "Config.Retention", "the pool allows 1", `module "two words"`, "nothing forwards it", "kee", "Reply",
		"shop.Placed", "its id is used twice", "zero Listener", "acceptance.Awkward is not declared", "implements fmt.Stringer", "its When takes",
		"also belongs to", "handler is nil", "Concurrency is 0", "Timeout is 30ns", "negative delay", "BatchSize is for OnBatch",
	} {
		require.ErrorContains(t, wiring, want)
	}
	require.ErrorIs(t, w.registry.Check(t.Context()), modulith.ErrSchemaTooOld)
	require.ErrorAs(t, modulith.New(nil, modulith.Config{}).Start(t.Context()), &wiring)
}

func TestABusStartsOnceAndTakesNoListenerAfterwards(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	app := w.bare(modulith.Config{}).withThing()
	app.shop.Listen(listener.On("a", got.note))
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, app.Start(ctx))
	cancel() // it bounds only the start
	app.publish(Thing{})
	got.await(w, 1)
	require.ErrorIs(t, app.Start(t.Context()), modulith.ErrStarted)
	require.Panics(t, func() { app.shop.Listen(listener.On("late", ignore)) })
	app.stop().stop()
}

func TestABusWhoseStartFailedLateIsNotStarted(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.registry.Migrate(t.Context()))
	w.exec(`ALTER TABLE {schema}.instance ADD CONSTRAINT broken CHECK (false)`)
	app := w.bare(modulith.Config{}).withThing()
	app.shop.Listen(listener.On("a", ignore))
	require.ErrorContains(t, app.Start(t.Context()), "broken")
	require.ErrorIs(t, app.inTx(func(ctx context.Context, tx bun.Tx) error { return app.shop.Publish(ctx, tx, Thing{}) }), modules.ErrNotStarted)

	w.exec(`ALTER TABLE {schema}.instance DROP CONSTRAINT broken`)
	var got journal[Thing]
	app.start(listener.On("b", got.note)).publish(Thing{})
	got.await(w, 1)
}

// poolWith returns a pool whose sessions have these settings.
func (w *world) poolWith(settings map[string]string) *bun.DB {
	config, err := pgx.ParseConfig(pgtest.URL(w))
	require.NoError(w, err)
	config.RuntimeParams = settings
	db := bun.NewDB(stdlib.OpenDB(*config), pgdialect.New())
	w.Cleanup(func() { require.NoError(w, db.Close()) })
	return db
}

func TestARoleThatMayNotRunDDLWorksOnACurrentSchema(t *testing.T) {
	w := newWorld(t)
	effect := w.effects()
	w.exec(`CREATE ROLE {schema}; GRANT USAGE ON SCHEMA {schema} TO {schema}; GRANT USAGE ON {schema}.effect_at_seq TO {schema};
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {schema}`)
	t.Cleanup(func() {
		_, err := w.db.Exec(w.sql(`DROP OWNED BY {schema}; DROP ROLE {schema}`))
		require.NoError(t, err)
	})
	app := w.bareOn(w.poolWith(map[string]string{"role": w.schema}), modulith.Config{}).withThing().start(listener.OnTx("a", effect))
	app.publish(things(3, 3)...)
	w.awaitOwed(0)
	w.requireEffects(9)
	app.stop()
	require.Empty(t, w.log.String())
}

func TestTheSessionsTimeZoneAndIsolationChangeNothing(t *testing.T) {
	w := newWorld(t)
	effect := w.effects()
	var published journal[time.Time]
	a := listener.OnTx("a", func(ctx context.Context, tx bun.IDB, e Thing) error {
		if info := listener.Delivery(ctx); published.note(ctx, info.PublishedAt) == nil && e.N == 3 && info.Attempt == 1 {
			return errBroken
		}
		return effect(ctx, tx, e)
	})
	var apps []*instance
	for _, zone := range []string{"Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		db := w.poolWith(map[string]string{"timezone": zone, "default_transaction_isolation": "serializable"})
		apps = append(apps, w.bareOn(db, modulith.Config{}).withThing().start(a))
	}
	apps[0].publish(things(30, 10)...)
	w.awaitOwed(0)
	w.requireEffects(300)
	require.WithinDuration(t, time.Now(), published.all()[0], time.Hour)
}

func TestDispatchAddsNoSerializationFailureWhereThatIsTheDefault(t *testing.T) {
	w := newWorld(t)
	app := w.bareOn(w.poolWith(map[string]string{"default_transaction_isolation": "serializable"}), modulith.Config{Resubmit: everySecond, Retention: time.Second})
	app.withThing().start(listener.On("a", ignore))
	w.exec(`CREATE TABLE {schema}.price AS SELECT 1 AS cents`)
	require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.ExecContext(ctx, w.sql(`SELECT * FROM {schema}.price`))
		require.NoError(t, err)
		_, err = app.db.ExecContext(ctx, w.sql(`UPDATE {schema}.price SET cents = 2`)) // serializable, as if it came second
		require.NoError(t, err)
		w.awaitBeats(3) // there are sweeps and cron jobs between them
		return app.shop.Publish(ctx, tx, Thing{Key: "k"})
	}))
	w.awaitOwed(0)
}
