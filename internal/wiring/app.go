// Package wiring joins what users write down (modules, events and listeners)
// to the store and the dispatcher. The public packages are thin faces of it.
//
// An event goes down through publish.go, and comes back up through deliver.go.
package wiring

import (
	"context"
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
	frozen    bool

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
	if m.frozen {
		panic(fmt.Sprintf("modulith: module %q calls %s after Start; wire every module first", m.Name, method))
	}
	add()
}

// Subscribe stores the plan's subscriptions. From then on the app can publish,
// and takes no more events or listeners.
func (a *App) Subscribe(ctx context.Context, plan *Plan) ([]dispatch.Listener, error) {
	var problems []error
	for _, event := range plan.unforwarded { // only with PublishOnly: another build has to forward it
		id, err := a.Store.Subscriber(ctx, a.Store.DB.DB, ExternalModule+"."+event.Topic, event.Name)
		if err != nil {
			return nil, err
		} else if id == 0 {
			problems = append(problems, notForwarded(event))
		}
	}
	if problems != nil {
		return nil, &Error{problems}
	}
	ids, err := a.Store.Subscribe(ctx, plan.subscriptions(), plan.renames())
	if err != nil {
		return nil, fmt.Errorf("storing subscriptions: %w", err)
	}
	var listeners []dispatch.Listener
	named := map[int]*Listener{}
	plan.atPublish = map[*catalog.Event][]*subscriber{}
	for i, l := range plan.Listeners {
		if ids[i] == 0 {
			problems = append(problems, fmt.Errorf("listener %q: it is running beside a listener that it was formerly called; stop the instances that run the former, then start this build", l.ID()))
		} else if other := named[ids[i]]; other != nil {
			problems = append(problems, fmt.Errorf("listeners %q and %q: an earlier Formerly made them one listener; give the new one another name", other.ID(), l.ID()))
		}
		named[ids[i]] = l
		s := &subscriber{Listener: l, id: ids[i], app: a, events: map[string]*catalog.Event{}}
		s.telemetry = a.Telemetry.Listener(l.ID(), l.Batch > 0)
		for _, event := range l.Events {
			for _, name := range storedNames(event) {
				s.events[name] = event
			}
			if l.Conditions != nil || l.Key != nil || l.Inline {
				plan.atPublish[event] = append(plan.atPublish[event], s)
			}
		}
		listeners = append(listeners, s.dispatched())
	}
	if problems != nil {
		return nil, &Error{problems}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
	a.plan.Store(plan)
	return listeners, nil
}

// Attach gives Publish a dispatcher to wake.
func (a *App) Attach(d *dispatch.Dispatcher) { a.dispatcher.Store(d) }

// Dispatcher returns the running dispatcher, or nil.
func (a *App) Dispatcher() *dispatch.Dispatcher { return a.dispatcher.Load() }
