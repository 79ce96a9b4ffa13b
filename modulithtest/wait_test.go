package modulithtest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/modulithtest"
	"github.com/modulith/modulith/registry"
)

type Step struct {
	Key string `event:"key"`
	N   int
}

var errRefused = errors.New("refused")

// steps starts a module "m" that declares Step, and lets wire add to it.
func steps(t testing.TB, wire func(*bun.DB, *modules.Module), options ...modulithtest.Option) *modulithtest.App {
	return modulithtest.Start(t, func(db *bun.DB, bus *modulith.Bus) {
		bus.Module("m").Declare(modules.Event[Step]("Step"))
		wire(db, bus.Module("m"))
	}, options...)
}

func listening(listeners ...listener.Listener) func(*bun.DB, *modules.Module) {
	return func(_ *bun.DB, m *modules.Module) { m.Listen(listeners...) }
}

func TestWaitFollowsAChainToItsEnd(t *testing.T) {
	t.Parallel()
	var last atomic.Int64
	app := steps(t, func(db *bun.DB, m *modules.Module) {
		m.Listen(listener.On("next", func(ctx context.Context, e Step) error {
			if last.Store(int64(e.N)); e.N == 20 {
				return nil
			}
			return db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
				if e.N%2 == 0 {
					return m.Publish(ctx, tx, Step{N: e.N + 1})
				}
				_, err = m.PublishAfter(ctx, tx, 0, Step{N: e.N + 1})
				return err
			})
		}))
	})
	app.Publish(Step{})
	app.Wait()
	require.EqualValues(t, 20, last.Load())
}

func TestWaitRunsQuickRetriesAndLeavesTheClock(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int64
	app := steps(t, listening(listener.On("flaky", func(context.Context, Step) error {
		if attempts.Add(1) < 3 {
			return errRefused
		}
		return nil
	}, listener.Retry(time.Hour, time.Hour))))
	began := app.Now()
	app.Publish(Step{})
	app.Wait()
	require.EqualValues(t, 3, attempts.Load())
	require.Equal(t, began, app.Now())
}

func TestWaitSaysWhatIsStuckAndWhy(t *testing.T) {
	t.Parallel()
	failure := run(t, func(t testing.TB) {
		app := steps(t, listening(listener.On("picky", func(_ context.Context, e Step) error {
			return map[string]error{
				"failing": errRefused, "dead": listener.Permanent(errRefused),
				"later": listener.RetryAfter(errRefused, time.Hour), "down": listener.Unavailable(errRefused),
			}[e.Key]
		})), modulithtest.Patience(time.Hour))
		app.Publish(Step{Key: "failing"}, Step{Key: "failing"}, Step{Key: "dead"}, Step{Key: "later"}, Step{Key: "down"}, Step{Key: "fine"})
		app.Wait()
	})
	for _, want := range []string{
		`m.Step \(key "failing"\) for m.picky: failed after attempt 4: refused`, `"failing"\) for m.picky: it waits behind #\d`,
		`"dead".*dead after attempt 1: refused`, `"later".*asked to wait for another 1h0m0s`, `"down".*unavailable: refused`,
	} {
		require.Regexp(t, want, failure)
	}
	require.NotContains(t, failure, "fine")
}

func TestAnUnorderedListenerIsWaitedForPastItsDeadPublication(t *testing.T) {
	t.Parallel()
	app := steps(t, listening(listener.On("loose", func(_ context.Context, e Step) error {
		return []error{listener.Permanent(errRefused), nil}[e.N]
	}, listener.Unordered())))
	for n := range 2 {
		app.Publish(Step{"k", n})
		stuck := app.Stuck()
		require.Len(t, stuck, 1)
		require.Equal(t, registry.Dead, stuck[0].State)
	}
}

func TestAHandlerThatNeverEndsFailsTheWaitByName(t *testing.T) {
	t.Parallel()
	failure := run(t, func(t testing.TB) {
		app := steps(t, listening(listener.On("slow", func(ctx context.Context, _ Step) error {
			<-ctx.Done()
			return ctx.Err()
		})), modulithtest.Patience(50*time.Millisecond))
		app.Publish(Step{})
		app.Wait()
	})
	require.Regexp(t, `still busy after 50ms:\n.* for m.slow: running`, failure)
}
