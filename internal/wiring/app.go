// Package wiring joins what users write down (modules, events and listeners)
// to the store and the dispatcher. The public packages are thin faces of it.
//
// An event goes down through publish.go, and comes back up through deliver.go.
package wiring

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
)

// App is everything that was registered with one bus.
type App struct {
	Store        *store.Store
	MaxPayload   int
	Propagator   propagation.TextMapPropagator
	Externalizer Externalizer
	PublishOnly  bool
	GiveUp       time.Duration
	Logger       *slog.Logger
	Telemetry    *telemetry.Telemetry
	// Intercept, if set, may change each of the modules' listeners in a plan. The test kit wraps their handlers.
	Intercept func(*Listener)

	mu        sync.Mutex
	modules   []string
	declared  []catalog.Declared
	listeners []*Listener
	schedules []Schedule
	tasks     Tasks

	plan       atomic.Pointer[Plan] // set once Publish may be called
	dispatcher atomic.Pointer[dispatch.Dispatcher]
}

// Module is one module's handle on its app.
type Module struct {
	*App
	Name string
}

// Module returns the handle of the named module.
func (a *App) Module(name string) Module {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.modules = append(a.modules, name)
	return Module{a, name}
}

// Declare adds an event type to the module.
func (m Module) Declare(d catalog.Declaration) {
	m.register("Declare", func() { m.declared = append(m.declared, catalog.Declared{Module: m.Name, Declaration: d}) })
}

// Listen adds a copy of a listener to the module.
func (m Module) Listen(l *Listener) {
	own := Listener{Problems: []error{errors.New("it is a zero Listener; make it with listener.On, OnTx or OnBatch")}}
	if l != nil {
		own = *l
	}
	own.Module = m.Name
	m.register("Listen", func() { m.listeners = append(m.listeners, &own) })
}

// register panics after Start, because what it adds then would silently never run.
func (m Module) register(method string, add func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.plan.Load() != nil {
		panic(fmt.Sprintf("modulith: module %q calls %s after Start; wire every module first", m.Name, method))
	}
	add()
}

// Plan returns the plan that the app publishes by, or nil if it has not started.
func (a *App) Plan() *Plan { return a.plan.Load() }

// Attach gives Publish a dispatcher to wake.
func (a *App) Attach(d *dispatch.Dispatcher) { a.dispatcher.Store(d) }

// Dispatcher returns the running dispatcher, or nil.
func (a *App) Dispatcher() *dispatch.Dispatcher { return a.dispatcher.Load() }
