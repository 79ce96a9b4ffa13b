package wiring

import (
	"context"
	"slices"
)

// Handle is embedded in the bus, so that this module's other packages can reach its app.
type Handle struct{ app *App }

// NewHandle returns the handle of an app.
func NewHandle(app *App) Handle { return Handle{app} }

func (h Handle) wired() *App { return h.app }

// Of returns a bus's app.
func Of(bus interface{ wired() *App }) *App { return bus.wired() }

// A Task is work that a feature adds to the bus before it starts.
type Task struct {
	Name string
	Run  func(context.Context) error
}

// Tasks are the tasks of one kind.
type Tasks struct {
	// Checks find wiring mistakes, which Start reports with all the others.
	Checks []func(*Plan) []error
	// AtStart run in Start, once the app can publish and before any listener runs. An error fails Start.
	AtStart []Task
	// EveryMinute are cron jobs, run by every instance that is not PublishOnly.
	EveryMinute []Task
}

// AddTasks adds tasks to the app.
func (a *App) AddTasks(tasks Tasks) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tasks.Checks = append(a.tasks.Checks, tasks.Checks...)
	a.tasks.AtStart = append(a.tasks.AtStart, tasks.AtStart...)
	a.tasks.EveryMinute = append(a.tasks.EveryMinute, tasks.EveryMinute...)
}

// Tasks returns the tasks added so far.
func (a *App) Tasks() Tasks {
	a.mu.Lock()
	defer a.mu.Unlock()
	tasks := Tasks{slices.Clone(a.tasks.Checks), slices.Clone(a.tasks.AtStart), slices.Clone(a.tasks.EveryMinute)}
	if a.schedules == nil {
		tasks.EveryMinute = append(tasks.EveryMinute, Task{"dropping alarms", a.dropAlarms})
	}
	return tasks
}
