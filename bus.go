package modulith

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// WiringError is what [Bus.Start] returns for mistakes in the configuration,
// events and listeners. Its Problems field lists them all, each with its mend.
type WiringError = wiring.Error

// The other errors of [Bus.Start].
var (
	// ErrStarted means that the bus has been started, or stopped, before.
	ErrStarted = errors.New("modulith: a bus starts only once; make a new one")
	// ErrSchemaTooNew means that a newer release migrated the schema beyond what this one can use.
	ErrSchemaTooNew = store.ErrSchemaTooNew
	// ErrSchemaTooOld means that the schema needs migrations, and Config.SkipMigrate is set.
	ErrSchemaTooOld = store.ErrSchemaTooOld
)

// Bus joins the modules of one application to one PostgreSQL schema. Any
// number of instances may run at once. It is safe for concurrent use.
type Bus struct {
	handle
	config   Config
	app      *wiring.App
	registry *registry.Registry
	archive  *archive.Archive

	closeExternalizer func() error

	mu   sync.Mutex
	used bool
	jobs *jobs
}

type handle = wiring.Handle

// New returns a bus on db. It touches nothing until [Bus.Start], and never closes db.
func New(db *bun.DB, config Config) *Bus {
	config = config.withDefaults()
	externalizer := wiring.Open(config.Externalize)
	if externalizer.Close == nil {
		externalizer.Close = func() error { return nil }
	}
	app := &wiring.App{
		Store: store.New(db, config.Schema), MaxPayload: config.MaxPayload, Propagator: config.Propagator, Externalizer: externalizer,
		PublishOnly: config.PublishOnly, GiveUp: config.Resubmit.GiveUpAfter, Logger: config.Logger,
	}
	app.Telemetry = telemetry.New(app.Store, config.Propagator)
	app.AddTasks(wiring.Tasks{EveryMinute: []wiring.Task{{Name: "warning of what is stuck", Run: func(ctx context.Context) error {
		return app.Telemetry.WarnOfStuck(ctx, config.Logger)
	}}}})
	if externalizer.Attach != nil {
		externalizer.Attach(app)
	}
	return &Bus{
		handle: wiring.NewHandle(app), config: config, app: app, closeExternalizer: sync.OnceValue(externalizer.Close),
		registry: registry.New(db, config.Schema), archive: archive.New(db, config.Schema),
	}
}

// Module returns the module with this name, which begins the stored names of
// its events and listeners.
func (b *Bus) Module(name string) *modules.Module {
	return new(modules.Module(wiring.Seal(b.app.Module(name))))
}

// Registry returns the incomplete publications.
func (b *Bus) Registry() *registry.Registry { return b.registry }

// Archive returns the completed publications.
func (b *Bus) Archive() *archive.Archive { return b.archive }

// Start checks the wiring, migrates the schema, stores the subscriptions and
// starts delivering. ctx bounds only this. After an error it may be called again.
//
// A running bus keeps one connection of the pool for its lease and, on pgx,
// one for notifications.
func (b *Bus) Start(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used {
		return ErrStarted
	}
	plan, problems := b.app.Check()
	problems = append(b.config.check(b.app.Store.DB), problems...)
	if err := b.app.Store.CheckName(); err != nil {
		problems = append(problems, err)
	}
	if problems != nil {
		return &WiringError{Problems: problems}
	}
	if err := b.start(ctx, plan); err != nil {
		b.app.Withdraw()
		if _, ok := errors.AsType[*WiringError](err); !ok {
			err = fmt.Errorf("modulith: start: %w", err)
		}
		return err
	}
	b.used = true
	return nil
}

func (b *Bus) start(ctx context.Context, plan *wiring.Plan) error {
	prepare := b.app.Store.Migrate
	if b.config.SkipMigrate {
		prepare = b.app.Store.Check
	}
	if err := prepare(ctx); err != nil {
		return err
	}
	listeners, err := b.app.Subscribe(ctx, plan)
	if err != nil {
		return err
	}
	for _, task := range b.app.Tasks().AtStart {
		if err := task.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", task.Name, err)
		}
	}
	if b.config.PublishOnly {
		listeners = nil
	}
	b.app.Telemetry.Start(ctx)
	dispatcher, err := dispatch.Start(ctx, dispatch.Config{
		Store: b.app.Store, Completion: store.Completion(b.config.Completion.String()), Workers: b.config.Workers,
		Lease: b.config.Lease, GiveUp: b.config.Resubmit.GiveUpAfter, Logger: b.config.Logger,
	}, listeners)
	if err != nil {
		b.app.Telemetry.Stop()
		return err
	}
	b.app.Attach(dispatcher)
	if !b.config.PublishOnly {
		b.jobs = b.startJobs()
	}
	return nil
}

// Stop starts nothing new, hands this instance's keys to the others at once,
// and waits for running handlers. If ctx ends first, it cancels them, frees
// their events uncharged, and returns ctx's error within about a second.
//
// It closes the publisher of Config.Externalize. Publishing still works
// afterwards, so requests in flight can finish.
func (b *Bus) Stop(ctx context.Context) error {
	b.mu.Lock()
	b.used = true
	b.mu.Unlock()
	var err error
	waitForJobs := b.jobs.stop()
	if dispatcher := b.app.Dispatcher(); dispatcher != nil {
		err = dispatcher.Stop(ctx)
	}
	rest := make(chan error, 1)
	go func() {
		waitForJobs()
		b.app.Telemetry.Stop()
		rest <- b.closeExternalizer()
	}()
	// A silent server can hold up either, so they get only a moment past the deadline.
	select {
	case closeErr := <-rest:
		return errors.Join(err, closeErr)
	case <-ctx.Done():
	}
	select {
	case closeErr := <-rest:
		return errors.Join(err, closeErr)
	case <-time.After(200 * time.Millisecond):
		return ctx.Err()
	}
}
