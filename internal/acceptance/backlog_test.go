package acceptance

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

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
