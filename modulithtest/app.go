package modulithtest

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/modules"
)

// App is a running bus that belongs to one test. Its methods fail that test
// instead of returning errors, so call them from the test's goroutine. Only
// [App.Now] may be called from any.
type App struct {
	// Bus is started. It stops when the test ends.
	Bus *modulith.Bus
	// DB is the bus's pool. Tables with unqualified names go into a schema
	// that no other test sees.
	DB *bun.DB

	t testing.TB
	settings
	wired  *wiring.App
	plan   *wiring.Plan
	clock  clock
	job    resubmission
	broker broker
}

// Start calls wire with an empty schema and a new bus, and starts the bus.
//
// A listener's event type needs no declaration if the module that owns it,
// going by its package, is left out of the test.
func Start(t testing.TB, wire func(db *bun.DB, bus *modulith.Bus), options ...Option) *App {
	t.Helper()
	a := &App{t: t, settings: settings{start: time.Now(), patience: 30 * time.Second}}
	for _, option := range options {
		option.apply(&a.settings)
	}
	schema := a.connect()
	a.Bus = modulith.New(a.DB, a.configure(schema))
	a.wired = wiring.Of(a.Bus)
	a.wired.Intercept = a.intercept
	t.Cleanup(a.stop)
	a.moveClock(a.start)

	for _, wire := range append(a.wires, wire) {
		wire(a.DB, a.Bus)
	}
	a.declareMissing()
	var problems []error
	if a.plan, problems = a.wired.Check(); problems == nil { // otherwise Start reports them
		a.subscribeLog()
	}
	a.must("starting the bus", a.Bus.Start(t.Context()))
	return a
}

// Module is [Start] for one module. It also returns what the module's constructor does.
func Module[S any](t testing.TB, name string, construct func(*bun.DB, *modules.Module) S, options ...Option) (*App, S) {
	t.Helper()
	var service S
	app := Start(t, func(db *bun.DB, bus *modulith.Bus) { service = construct(db, bus.Module(name)) }, options...)
	return app, service
}

// Publish commits events in one transaction, as the module that owns them would.
func (a *App) Publish(events ...any) {
	a.t.Helper()
	a.must("publishing", a.DB.RunInTx(a.t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		return a.wired.Publish(ctx, tx, "", events)
	}))
}

func (a *App) configure(schema string) modulith.Config {
	a.t.Helper()
	config := a.config
	config.Schema, config.SkipMigrate, config.PublishOnly = schema, false, false
	config.Lease = cmp.Or(config.Lease, pgtest.Lease)
	config.Retention = cmp.Or(config.Retention, modulith.Forever)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(a.t.Output(), nil)))
	if wiring.Open(config.Externalize).Listeners == nil {
		config.Externalize = externalize.To(&a.broker, a.routes...)
	}
	a.must("Config.Resubmit", a.job.takeOver(&config.Resubmit))
	return config
}

// declareMissing declares the events that listeners take from modules which are not wired.
func (a *App) declareMissing() {
	plan, _ := a.wired.Check()
	declared := map[reflect.Type]bool{}
	for _, l := range plan.Listeners {
		if l.Type == nil || len(l.Events) > 0 {
			continue
		}
		t := l.Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		owner := path.Base(strings.TrimSuffix(t.PkgPath(), "/events"))
		if t.Kind() == reflect.Struct && !declared[t] && !slices.Contains(plan.Modules, owner) {
			declared[t] = true
			a.wired.Module(owner).Declare(catalog.Declare(t, t.Name()))
		}
	}
}

func (a *App) stop() {
	if a.t.Failed() && a.wired.Dispatcher() != nil {
		if report := a.report(); report != "" {
			a.t.Log("modulithtest: when the test ended:" + report)
		}
	}
	// No handler is waited for: one that a test left running must not hold up its end.
	now, end := context.WithCancel(context.Background())
	end()
	_ = a.Bus.Stop(now)
}

func (a *App) must(doing string, err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatalf("modulithtest: %s: %v", doing, err)
	}
}

func (a *App) exec(doing, statement string, args ...any) {
	a.t.Helper()
	_, err := a.DB.DB.ExecContext(a.t.Context(), a.wired.Store.SQL(statement), args...)
	a.must(doing, err)
}
