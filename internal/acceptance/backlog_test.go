package acceptance

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
)

const sessionStateSQL = `SELECT current_setting('idle_in_transaction_session_timeout'),
	(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())`

// A worker keeps its connection during a backlog. Each trouble strikes in the middle of one.
func TestATransactionalBacklogLeavesThePoolAsItWas(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(ctx, test context.Context) error{
		"none":    func(_, _ context.Context) error { return nil },
		"error":   func(_, _ context.Context) error { return errBroken },
		"panic":   func(_, _ context.Context) error { panic("broken") },
		"goexit":  func(_, _ context.Context) error { runtime.Goexit(); return nil },
		"timeout": func(ctx, _ context.Context) error { <-ctx.Done(); return ctx.Err() },
		"hang":    func(_, test context.Context) error { <-test.Done(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			effect, db := w.effects(), pgtest.DB(t)
			db.SetMaxOpenConns(3)
			var struck atomic.Bool
			app := w.bareOn(db, modulith.Config{Lease: time.Minute}).withThing().start(listener.OnTx("a", func(ctx context.Context, tx bun.IDB, e Thing) error {
				var timeout string
				var claims int
				if err := tx.QueryRowContext(ctx, sessionStateSQL).Scan(&timeout, &claims); err != nil {
					return err
				} else if timeout != "3s" || claims != 1 {
					return listener.Permanent(errors.New("the transaction is not claimed"))
				}
				if e.N == 10 && !struck.Swap(true) {
					if err := trouble(ctx, t.Context()); err != nil {
						return err
					}
				}
				return effect(ctx, tx, e)
			}, listener.Timeout(2*time.Second), listener.Retry(make([]time.Duration, 50)...)))
			app.publish(things(1, 20)...)
			w.await("all is done", func() bool { return w.owed() == 0 || w.count(in("dead")) > 0 })
			app.stop()
			w.requireEffects(20)

			require.Zero(t, db.Stats().InUse)
			for range 3 {
				conn, err := db.Conn(t.Context())
				require.NoError(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				var timeout string
				var claims int
				require.NoError(t, conn.QueryRowContext(t.Context(), sessionStateSQL).Scan(&timeout, &claims))
				require.Equal(t, "0", timeout)
				require.Zero(t, claims)
			}
		})
	}
}

// hookedPool returns a pool that calls prepare whenever it hands out a connection.
func hookedPool(t *testing.T, prepare func(context.Context, *pgx.Conn) error) *bun.DB {
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	db := bun.NewDB(stdlib.OpenDB(*config, stdlib.OptionAfterConnect(prepare), stdlib.OptionResetSession(prepare),
		stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false })), pgdialect.New())
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Row-level security is often set up so: the pool gives each connection the tenant of its taker's context.
func TestAKeptConnectionServesOnlyTheTenantThatThePoolPreparedItFor(t *testing.T) {
	w := newWorld(t)
	var prepared atomic.Int64
	db := hookedPool(t, func(ctx context.Context, conn *pgx.Conn) error {
		tenant := baggage.FromContext(ctx).Member("tenant").Value()
		if tenant != "" {
			prepared.Add(1)
		}
		_, err := conn.Exec(ctx, `SELECT set_config('shop.tenant', $1, false)`, tenant)
		return err
	})
	db.SetMaxIdleConns(20)
	var seen journal[string]
	app := w.bareOn(db, modulith.Config{Propagator: propagation.Baggage{}}).withThing().start(listener.OnTx("a", func(ctx context.Context, tx bun.IDB, _ Thing) error {
		var tenant string
		if err := tx.QueryRowContext(ctx, `SELECT current_setting('shop.tenant')`).Scan(&tenant); err != nil {
			return err
		}
		return seen.note(ctx, tenant)
	}))
	var want []string
	require.NoError(t, app.inTx(func(ctx context.Context, tx bun.Tx) error {
		for _, tenant := range []string{"north", "south"} {
			carried, err := baggage.Parse("tenant=" + tenant)
			require.NoError(t, err)
			require.NoError(t, app.shop.Publish(baggage.ContextWithBaggage(ctx, carried), tx, things(1, 20)...))
			want = append(want, slices.Repeat([]string{tenant}, 20)...)
		}
		return nil
	}))

	require.Equal(t, want, seen.await(w, 40))
	require.Less(t, prepared.Load(), int64(40), "no connection was kept")
}

// A rollbackHook is called with the context of each transaction that bun has rolled back.
type rollbackHook func(context.Context)

func (rollbackHook) BeforeQuery(ctx context.Context, _ *bun.QueryEvent) context.Context { return ctx }

func (h rollbackHook) AfterQuery(ctx context.Context, e *bun.QueryEvent) {
	if e.Query == "ROLLBACK" {
		h(ctx)
	}
}

func TestATimeoutJustAfterARollbackLeavesNoBrokenConnectionInThePool(t *testing.T) {
	w := newWorld(t)
	var broken atomic.Bool
	db := hookedPool(t, func(ctx context.Context, conn *pgx.Conn) error {
		if errors.Is(conn.PgConn().Conn().SetWriteDeadline(time.Time{}), net.ErrClosed) {
			broken.Store(true)
		}
		return nil
	}).WithQueryHook(rollbackHook(func(ctx context.Context) {
		if listener.Delivery(ctx).Attempt > 0 {
			<-ctx.Done()
		}
	}))
	db.SetMaxIdleConns(20)
	var struck atomic.Bool
	app := w.bareOn(db, modulith.Config{}).withThing().start(listener.OnTx("a", func(_ context.Context, _ bun.IDB, e Thing) error {
		if e.N == 10 && !struck.Swap(true) {
			return errBroken
		}
		return nil
	}, listener.Timeout(time.Second), listener.Retry(make([]time.Duration, 50)...)))

	app.publish(things(1, 20)...)

	w.awaitOwed(0)
	require.False(t, broken.Load(), "the pool handed out a connection whose socket was closed")
}

// After a crash, each start is counted through the pool. A worker that kept its connection would wait for a second.
func TestATakeoverNeedsOnlyOneFreeConnection(t *testing.T) {
	w := newWorld(t)
	effect, db := w.effects(), pgtest.DB(t)
	db.SetMaxOpenConns(3)
	w.start(modulith.Config{}, listener.OnTx("a", effect)).stop().publish(things(1, 20)...)
	w.exec(`UPDATE {schema}.listener SET crashed_shards = -1`)
	applications, err := db.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = applications.Close() })

	w.bareOn(db, modulith.Config{}).withThing().start(listener.OnTx("a", effect))

	w.awaitOwed(0)
	w.requireEffects(20)
}
