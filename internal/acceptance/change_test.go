package acceptance

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestRenamedListenersAndEventsKeepTheirOrderBesideTheOldBuild(t *testing.T) {
	w := newWorld(t)
	var got, onlyOld journal[Thing]
	oldListeners := []listener.Listener{listener.On("before", got.note), listener.On("dropped", onlyOld.note)}
	w.start(modulith.Config{}, oldListeners...).stop().publish(things(50, 1)...)

	old := w.start(modulith.Config{}, oldListeners...)
	renamed := func(listeners ...listener.Listener) *instance {
		return w.bare(modulith.Config{}).declare(modules.Event[Thing]("Item", modules.Formerly("Thing"))).start(listeners...)
	}
	current := renamed(listener.On("after", got.note, listener.Formerly("before")))
	all := things(50, 5)
	for round := 1; round < 5; round++ {
		[]*instance{old, current}[round%2].publish(all[50*round : 50*round+50]...)
	}
	w.await("the old build meets the new name", func() bool { return strings.Contains(w.log.String(), "waits for a build") })
	old.stop()
	w.awaitRows(0, registry.Filter{Listener: "shop.after"})
	requireInOrder(t, 250, got.all())

	renamed(listener.On("dropped", onlyOld.note))
	w.awaitOwed(0)
	requireInOrder(t, 250, onlyOld.all())
}

func TestARenameWithoutFormerlyKeepsAndReportsTheRowsUntilItIsMended(t *testing.T) {
	w := newWorld(t)
	var got journal[Thing]
	w.start(modulith.Config{}, listener.On("before", got.note)).stop().publish(Thing{Key: "waiting"}, Thing{Key: "waiting", N: 1})

	forgetful := w.start(modulith.Config{}, listener.On("after", got.note))
	forgetful.publish(Thing{Key: "since"})
	w.awaitOwed(3)
	stats, err := w.registry.Stats(t.Context())
	require.NoError(t, err)
	require.Equal(t, []any{"shop.before", 3, 0}, []any{stats[1].Listener, stats[1].Pending, stats[1].Instances})
	forgetful.stop()

	w.start(modulith.Config{}, listener.On("after", got.note, listener.Formerly("shop.before"))).publish(Thing{Key: "waiting", N: 2})
	w.awaitOwed(0)
	requireInOrder(t, 4, got.all())
}

// Renamed is Thing with a field renamed.
type Renamed struct {
	Key    string `json:"key" event:"key"`
	Number int    `json:"number"`
}

func TestANewerVersionWaitsUnchargedForABuildThatKnowsIt(t *testing.T) {
	w := newWorld(t)
	var before journal[Thing]
	var after journal[Renamed]
	old := w.start(modulith.Config{}, listener.On("a", before.note))
	newer := func(config modulith.Config) *instance {
		upcast := modules.Upcast(1, func(e Thing) Renamed { return Renamed{Key: e.Key, Number: e.N} })
		return w.bare(config).declare(modules.Event[Renamed]("Thing", modules.Version(2), upcast)).start(listener.On("a", after.note))
	}
	newer(modulith.Config{PublishOnly: true}).publish(Renamed{Key: "k", Number: 1})
	old.publish(Thing{Key: "k", N: 2}, Thing{Key: "other"})
	w.await("it is reported", func() bool { return w.awaitRows(2, registry.Filter{})[0].LastError != "" })
	waiting := w.awaitRows(2, in(registry.Pending))[0]
	require.Contains(t, waiting.LastError, "version 2")
	require.Zero(t, waiting.Attempts)
	require.Equal(t, []Thing{{Key: "other"}}, before.all())

	old.stop()
	newer(modulith.Config{})
	w.awaitOwed(0)
	require.Equal(t, []Renamed{{"k", 1}, {"k", 2}}, after.all())
}

func TestAddedAndRemovedFieldsAreReadButARenamedOneIsNotMisread(t *testing.T) {
	w := newWorld(t)
	type (
		Narrower struct {
			Key  string `json:"key"`
			Note string `json:"note,omitempty"`
		}
		Wider struct {
			Thing
			Note string `json:"note,omitempty"`
		}
	)
	var narrower journal[Narrower]
	var plain journal[Thing]
	w.bare(modulith.Config{}).declare(modules.Event[Narrower]("Thing")).start(listener.On("narrower", narrower.note))
	w.bare(modulith.Config{}).declare(modules.Event[Renamed]("Thing")).start(listener.On("renamed", func(context.Context, Renamed) error { return nil }))
	w.start(modulith.Config{}, listener.On("plain", plain.note))
	w.bare(modulith.Config{}).declare(modules.Event[Wider]("Thing")).start().publish(Wider{Thing: Thing{Key: "k", N: 7}})

	dead := w.awaitRows(1, in(registry.Dead))[0]
	require.Equal(t, "shop.renamed", dead.Listener)
	require.Contains(t, dead.LastError, "number")
	w.awaitOwed(1)
	require.Equal(t, []Narrower{{Key: "k"}}, narrower.all())
	require.Equal(t, []Thing{{Key: "k", N: 7}}, plain.all())
}

func TestTwoSchemasDoNotSeeEachOther(t *testing.T) {
	onBothDrivers(t, func(w *world) {
		other := w.schema + "-Other"
		w.Cleanup(func() {
			_, err := w.db.Exec(fmt.Sprintf(`DROP SCHEMA %q CASCADE`, other))
			require.NoError(w, err)
		})
		var here, there journal[Thing]
		elsewhere := w.start(modulith.Config{Schema: other}, listener.On("a", there.note))
		defer elsewhere.stop()
		elsewhere.publish(Thing{N: 2})
		w.start(modulith.Config{}, listener.On("a", here.note)).publish(Thing{N: 1})
		require.Equal(w, []Thing{{N: 1}}, here.await(w, 1))
		require.Equal(w, []Thing{{N: 2}}, there.await(w, 1))
	})
}

func TestOlderCodeRunsOnACompatibleSchemaAndRefusesAnIncompatibleOne(t *testing.T) {
	w := newWorld(t)
	require.ErrorIs(t, w.bare(modulith.Config{SkipMigrate: true}).Start(t.Context()), modulith.ErrSchemaTooOld)
	require.NoError(t, w.registry.Migrate(t.Context()))
	w.exec(`INSERT INTO {schema}.migration (version, oldest_build) VALUES (900, 1)`)
	w.start(modulith.Config{SkipMigrate: true}).stop()

	w.exec(`INSERT INTO {schema}.migration (version, oldest_build) VALUES (901, 901)`)
	app := w.bare(modulith.Config{}).withThing()
	app.shop.Listen(listener.On("a", ignore))
	require.ErrorIs(t, app.Start(t.Context()), modulith.ErrSchemaTooNew)
	require.Zero(t, w.number(`SELECT count(*) FROM {schema}.listener`))
}
