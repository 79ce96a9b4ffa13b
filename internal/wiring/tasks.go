package wiring

import (
	"context"
	"slices"
)

// A Task is work that a feature adds to the bus before it starts.
type Task struct {
	Name string
	Run  func(context.Context) error
}

// Tasks are what features add to the bus, by when it runs.
type Tasks struct {
	// Checks complete a plan and find its mistakes, which Start reports with all the others.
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
