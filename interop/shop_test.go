//go:build interop

package interop

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// Step is the event of every test. Each key's are numbered from 0.
type Step struct {
	Key  string `json:"key" event:"key"`
	N    int    `json:"n"`
	Note string `json:"note,omitempty"`
}

// steps returns the steps from one number up to another for so many keys, interleaved.
func steps(keys, from, to int) (all []Step) {
	for i := from * keys; i < to*keys; i++ {
		all = append(all, Step{Key: fmt.Sprint("k", i%keys), N: i / keys})
	}
	return all
}

// requireSteps checks that got has what want has, with each key's in the same order.
func requireSteps(t *testing.T, want, got []Step) {
	t.Helper()
	byKey := func(all []Step) map[string][]Step {
		keys := map[string][]Step{}
		for _, step := range all {
			keys[step.Key] = append(keys[step.Key], step)
		}
		return keys
	}
	require.Equal(t, byKey(want), byKey(got))
}

// startPostgres runs a private server until the test ends.
func startPostgres(t *testing.T, options postgres.Options) *postgres.Server {
	options.Private = true
	server, err := postgres.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return server
}

func open(t *testing.T, server *postgres.Server) *bun.DB {
	db := server.Open(postgres.Pgx)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// A shop is one instance of an application with the module "shop".
type shop struct {
	*modulith.Bus
	t      *testing.T
	db     *bun.DB
	module *modules.Module
}

func newShop(t *testing.T, db *bun.DB, config modulith.Config, listeners ...listener.Listener) *shop {
	config.Lease = pgtest.Lease
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(t.Output(), nil)))
	bus := modulith.New(db, config)
	t.Cleanup(func() { assert.NoError(t, bus.Stop(context.Background())) })
	s := &shop{Bus: bus, t: t, db: db, module: bus.Module("shop")}
	s.module.Declare(modules.Event[Step]("Step"))
	s.module.Listen(listeners...)
	return s
}

func (s *shop) start() *shop {
	s.t.Helper()
	require.NoError(s.t, s.Start(s.t.Context()))
	return s
}

func (s *shop) publish(events ...Step) { s.publishIn(s.t.Context(), events...) }

func (s *shop) publishIn(ctx context.Context, events ...Step) {
	s.t.Helper()
	untyped := make([]any, len(events))
	for i, event := range events {
		untyped[i] = event
	}
	require.NoError(s.t, s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return s.module.Publish(ctx, tx, untyped...) }))
}

// awaitIncomplete waits until n incomplete publications match, and returns the first of them.
func (s *shop) awaitIncomplete(n int, filter registry.Filter) []registry.Publication {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%d match %+v", n, filter), func() bool {
		return must(s.Registry().Count(s.t.Context(), filter))(s.t) == n
	})
	rows, _, err := s.Registry().List(s.t.Context(), filter, registry.Page{})
	require.NoError(s.t, err)
	return rows
}

// runJobs does now what the features would do within a minute.
func (s *shop) runJobs() {
	for _, task := range wiring.Of(s.Bus).Tasks().EveryMinute {
		require.NoError(s.t, task.Run(s.t.Context()), task.Name)
	}
}

func dead() registry.Filter { return registry.Filter{States: []registry.State{registry.Dead}} }

// effects is a table that listeners note their events in.
type effects struct {
	t     *testing.T
	db    *bun.DB
	table bun.Ident
}

func newEffects(t *testing.T, db *bun.DB, name string) effects {
	must(db.ExecContext(t.Context(), `CREATE TABLE ? (at bigserial, key text, n int)`, bun.Ident(name)))(t)
	return effects{t, db, bun.Ident(name)}
}

func (e effects) note(ctx context.Context, db bun.IDB, step Step) error {
	_, err := db.ExecContext(ctx, `INSERT INTO ? (key, n) VALUES (?, ?)`, e.table, step.Key, step.N)
	return err
}

// await waits for as many effects as want has, and compares them.
func (e effects) await(want []Step) {
	e.t.Helper()
	var got []Step
	await(e.t, fmt.Sprint(e.table, " is filled"), func() bool {
		require.NoError(e.t, e.db.NewRaw(`SELECT key, n FROM ? ORDER BY at`, e.table).Scan(e.t.Context(), &got))
		return len(got) >= len(want)
	})
	requireSteps(e.t, want, got)
}

// value returns the result of a query of one row and one column.
func value[T any](t *testing.T, db *bun.DB, query string, args ...any) (result T) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query, args...).Scan(&result))
	return result
}

// must(f())(t) returns f's result, or fails the test with its error.
func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return result
	}
}
