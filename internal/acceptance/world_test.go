package acceptance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		runChild(role)
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	pgtest.Main(m)
}

// Thing is the event of most tests.
type Thing struct {
	Key string `json:"key" event:"key"`
	N   int    `json:"n"`
}

// things returns n events for each of so many keys, interleaved, numbered from 0 within each key.
func things(keys, n int) []any {
	var events []any
	for i := range keys * n {
		events = append(events, Thing{Key: fmt.Sprint("k", i%keys), N: i / keys})
	}
	return events
}

var errBroken = errors.New("broken")

// A world is one schema, and the instances that share it.
type world struct {
	*testing.T
	db       *bun.DB
	schema   string
	driver   postgres.Driver
	registry *registry.Registry
	log      syncBuffer
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

func newSerialWorld(t *testing.T) *world {
	w := &world{T: t, db: pgtest.DB(t), schema: pgtest.Schema(t), driver: postgres.Pgx}
	w.registry = registry.New(w.db, w.schema)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.log.String())
		}
	})
	return w
}

func onBothDrivers(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) {
			w := newWorld(t)
			w.driver = driver
			test(w)
		})
	}
}

// An instance is one bus, with a pool of its own and the module "shop".
type instance struct {
	*modulith.Bus
	w    *world
	db   *bun.DB
	shop *modules.Module
}

// bare returns an instance that has declared nothing yet.
func (w *world) bare(config modulith.Config) *instance {
	return w.bareOn(pgtest.Open(w, w.driver), config)
}

func (w *world) bareOn(db *bun.DB, config modulith.Config) *instance {
	config.Schema, config.Lease = cmp.Or(config.Schema, w.schema), cmp.Or(config.Lease, pgtest.Lease)
	config.Logger = slog.New(slog.NewTextHandler(&w.log, nil))
	bus := modulith.New(db, config)
	w.Cleanup(func() { _ = bus.Stop(w.Context()) }) // that context has ended, so this does not wait
	return &instance{Bus: bus, w: w, db: db, shop: bus.Module("shop")}
}

// start runs an instance that declares Thing.
func (w *world) start(config modulith.Config, listeners ...listener.Listener) *instance {
	return w.bare(config).withThing().start(listeners...)
}

func (i *instance) withThing() *instance { return i.declare(modules.Event[Thing]("Thing")) }

func (i *instance) declare(events ...modules.Declaration) *instance {
	i.shop.Declare(events...)
	return i
}

func (i *instance) start(listeners ...listener.Listener) *instance {
	i.w.Helper()
	i.shop.Listen(listeners...)
	require.NoError(i.w, i.Start(i.w.Context()))
	return i
}

func (i *instance) stop() *instance {
	i.w.Helper()
	require.NoError(i.w, i.Stop(i.w.Context()))
	return i
}

func (i *instance) inTx(fn func(context.Context, bun.Tx) error) error {
	return i.db.RunInTx(i.w.Context(), nil, fn)
}

func (i *instance) tryPublish(events ...any) error {
	return i.inTx(func(ctx context.Context, tx bun.Tx) error { return i.shop.Publish(ctx, tx, events...) })
}

func (i *instance) publish(events ...any) {
	i.w.Helper()
	require.NoError(i.w, i.tryPublish(events...))
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			rows, _, _ := w.registry.List(w.Context(), registry.Filter{}, registry.Page{Limit: 5})
			w.Fatalf("gave up waiting until %s; incomplete: %+v", what, rows)
		}
	}
}

func (w *world) count(filter registry.Filter) int {
	w.Helper()
	n, err := w.registry.Count(w.Context(), filter)
	require.NoError(w, err)
	return n
}

func (w *world) owed() int { return w.count(registry.Filter{}) }

func (w *world) awaitOwed(n int) {
	w.Helper()
	w.await(fmt.Sprint(n, " are incomplete"), func() bool { return w.owed() == n })
}

func in(states ...registry.State) registry.Filter { return registry.Filter{States: states} }

// awaitRows waits until n incomplete publications match, and returns the first of them.
func (w *world) awaitRows(n int, filter registry.Filter) []registry.Publication {
	w.Helper()
	w.await(fmt.Sprintf("%d match %+v", n, filter), func() bool { return w.count(filter) == n })
	rows, _, err := w.registry.List(w.Context(), filter, registry.Page{})
	require.NoError(w, err)
	return rows
}

func (w *world) resubmit(filter registry.Filter) int {
	w.Helper()
	n, err := w.registry.Resubmit(w.Context(), filter)
	require.NoError(w, err)
	return n
}

func (w *world) sql(text string) string { return store.New(nil, w.schema).SQL(text) }

func (w *world) exec(text string) {
	w.Helper()
	_, err := w.db.DB.ExecContext(w.Context(), w.sql(text))
	require.NoError(w, err)
}

func (w *world) number(query string) (n int) {
	w.Helper()
	require.NoError(w, w.db.DB.QueryRowContext(w.Context(), w.sql(query)).Scan(&n))
	return n
}

// awaitOwners waits until so many instances have a fair share of each listener.
func (w *world) awaitOwners(n int) {
	w.Helper()
	w.await("the shards are shared", func() bool {
		return w.number(fmt.Sprintf(`SELECT count(*) FROM (SELECT FROM {schema}.member GROUP BY listener
			HAVING count(*) FILTER (WHERE shards <> 0) <> %d OR bit_or(shards) <> -1) uneven`, n)) == 0
	})
}

// awaitBeats waits until every running instance has renewed its lease n more times.
func (w *world) awaitBeats(n int) {
	w.Helper()
	var from string
	require.NoError(w, w.db.QueryRow(w.sql(`SELECT json_object_agg(instance, beat) FROM {schema}.lease`)).Scan(&from))
	w.await("leases are renewed", func() bool {
		return w.number(fmt.Sprintf(`SELECT count(*) FROM {schema}.lease WHERE beat < ('%s'::json ->> instance::text)::int + %d`, from, n)) == 0
	})
}

// effects creates a table for transactional listeners, and returns the function that writes to it.
func (w *world) effects() func(context.Context, bun.IDB, Thing) error {
	require.NoError(w, w.registry.Migrate(w.Context()))
	w.exec(`CREATE TABLE {schema}.effect (at bigserial, key text, n int)`)
	return effectIn(w.schema)
}

func effectIn(schema string) func(context.Context, bun.IDB, Thing) error {
	return func(ctx context.Context, tx bun.IDB, e Thing) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO ?.effect (key, n) VALUES (?, ?)`, bun.Ident(schema), e.Key, e.N)
		return err
	}
}

// requireEffects checks that there are n effects, and that each key's are 0, 1, 2 and so on.
func (w *world) requireEffects(n int) {
	w.Helper()
	require.Equal(w, n, w.number(`SELECT count(*) FROM {schema}.effect`))
	require.Zero(w, w.number(`SELECT count(*) FROM (SELECT n + 1 <> row_number() OVER (PARTITION BY key ORDER BY at) AS wrong
		FROM {schema}.effect) e WHERE wrong`), "effects are repeated or out of order")
}

// A journal notes the events that a handler has succeeded with.
type journal[E any] struct {
	mu     sync.Mutex
	events []E
}

func (j *journal[E]) note(_ context.Context, e E) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, e)
	return nil
}

func (j *journal[E]) all() []E {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.events)
}

func (j *journal[E]) await(w *world, n int) []E {
	w.Helper()
	w.await(fmt.Sprint(n, " are delivered"), func() bool { return len(j.all()) >= n })
	return j.all()
}

// requireInOrder checks that there are n events, and that each key's are 0, 1, 2 and so on.
func requireInOrder(t testing.TB, n int, events []Thing) {
	t.Helper()
	next := map[string]int{}
	for _, e := range events {
		if e.N != next[e.Key] {
			t.Fatalf("key %s got %d in place of %d", e.Key, e.N, next[e.Key])
		}
		next[e.Key]++
	}
	require.Len(t, events, n)
}

// A gate makes handlers wait until it is opened.
type gate struct {
	opened  chan struct{}
	open    func()
	waiting journal[struct{}]
}

func (w *world) gate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	w.Cleanup(g.open)
	return g
}

func (g *gate) pass(ctx context.Context) error {
	_ = g.waiting.note(ctx, struct{}{})
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func ignore(context.Context, Thing) error { return nil }

type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}
