package modulithtest_test

import (
	"context"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/modulithtest"
	"github.com/modulith/modulith/registry"
)

func TestPublishedHasEachCommittedEventOnceInOrder(t *testing.T) {
	t.Parallel()
	ignore := func(context.Context, Step) error { return nil }
	app := steps(t, listening(listener.On("a", ignore), listener.On("b", ignore)))
	m := app.Bus.Module("m")
	app.Publish(Step{"z", 1}, Step{"a", 2}, Step{"a", 2})
	require.ErrorIs(t, app.DB.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		require.NoError(t, m.Publish(ctx, tx, Step{N: -1}))
		return errRefused
	}), errRefused)
	require.NoError(t, app.DB.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		return m.PublishTo(ctx, tx, "m.b", Step{N: 3})
	}))

	require.Equal(t, []*Step{{"z", 1}, {"a", 2}, {"a", 2}, {N: 3}}, modulithtest.Published[*Step](app))
	completed, err := app.Bus.Archive().Count(t.Context(), registry.Filter{})
	require.NoError(t, err)
	require.Equal(t, 7, completed, "the kit adds no publication of its own")
}

func TestRecordsFollowRoutes(t *testing.T) {
	t.Parallel()
	app := steps(t, listening(), modulithtest.Routes(externalize.Route[Step]{Topic: "numbers", Map: func(e Step) any { return e.N }}))
	app.Publish(Step{"k", 5})
	records := app.Records("numbers")
	require.Len(t, records, 1)
	require.Equal(t, []string{"k", "5", "m.Step"}, []string{records[0].Key, string(records[0].Value), records[0].Headers[externalize.HeaderEvent]})
}

func TestTwiceDoublesOnlyWhatACrashCould(t *testing.T) {
	t.Parallel()
	var mails, charges atomic.Int64
	app := steps(t, func(db *bun.DB, m *modules.Module) {
		_, err := db.Exec(`CREATE TABLE archive (n int)`) // the bus has a table of this name too
		require.NoError(t, err)
		m.Listen(
			listener.On("mail", func(_ context.Context, e *Step) error {
				mails.Add(int64(e.N))
				e.N = 0
				return nil
			}),
			listener.OnTx("charge", func(ctx context.Context, tx bun.IDB, e Step) error {
				charges.Add(1)
				_, err := tx.ExecContext(ctx, `INSERT INTO archive VALUES (?)`, e.N)
				return err
			}))
	}, modulithtest.Twice())
	app.Publish(Step{N: 1})
	app.Wait()

	var rows int64
	require.NoError(t, app.DB.QueryRow(`SELECT count(*) FROM archive`).Scan(&rows))
	require.Equal(t, []int64{2, 2, 1}, []int64{mails.Load(), charges.Load(), rows})
}

func TestAnotherModulesEventCanBeDeclaredWithItsOptions(t *testing.T) {
	t.Parallel()
	app, _ := modulithtest.Module(t, "billing", NewBilling, modulithtest.With(func(_ *bun.DB, bus *modulith.Bus) {
		bus.Module("orders").Declare(modules.Event[OrderPlaced]("Placed"))
	}))
	app.Publish(OrderPlaced{1})
	app.Wait()
	completed, err := app.Bus.Archive().Count(t.Context(), registry.Filter{Event: "orders.Placed"})
	require.NoError(t, err)
	require.Equal(t, 1, completed)
}

func TestAMistakeInATestFailsIt(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(*modulithtest.App){
		"no declared event is a modulithtest_test.Step": func(app *modulithtest.App) { modulithtest.Published[Step](app) },
		`the topics are ["invoices"]`:                   func(app *modulithtest.App) { app.Records("invoice") },
		"can't go back":                                 func(app *modulithtest.App) { app.Advance(-time.Second) },
		`billing.PaymentOverdue (key "1") is delayed for another 336h0m0s`: func(app *modulithtest.App) {
			app.Publish(OrderPlaced{1})
			modulithtest.One[PaymentOverdue](app)
		},
	} {
		require.Contains(t, run(t, func(t testing.TB) {
			app, _ := modulithtest.Module(t, "billing", NewBilling)
			mistake(app)
		}), want)
	}
	require.Contains(t, run(t, func(t testing.TB) {
		modulithtest.Module(t, "modulithtest_test", NewBilling) // the module that should declare OrderPlaced
	}), "OrderPlaced is not declared")
}

func TestABatchContextDescribesEachEvent(t *testing.T) {
	ctx := modulithtest.Deliveries(t.Context(), listener.Info{Key: "a"}, listener.Info{Key: "b"})
	infos := listener.Deliveries(ctx)
	require.Equal(t, "b", infos[1].Key)
	require.NotEqual(t, infos[0].EventID, infos[1].EventID)
	require.Zero(t, listener.Delivery(ctx))
}

func TestTheKitLinksNoKafkaClient(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "uptrace/bun")
	require.NotRegexp(t, "sarama|franz-go|kafka", string(packages))
}
