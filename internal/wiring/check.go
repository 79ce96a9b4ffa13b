package wiring

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/modulith/modulith/internal/catalog"
)

// Error lists every wiring mistake that Start found.
type Error struct {
	// Problems each name the thing that is wrong, and how to mend it.
	Problems []error
}

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("modulith: the wiring is wrong:")
	for _, problem := range e.Problems {
		b.WriteString("\n  - " + problem.Error())
	}
	return b.String()
}

// Unwrap returns the problems.
func (e *Error) Unwrap() []error { return e.Problems }

// Plan is an app's wiring, checked.
type Plan struct {
	Modules   []string // sorted
	Catalog   *catalog.Catalog
	Listeners []*Listener // sorted by id, with their Events
	Schedules []Schedule  // sorted by id

	// Received is the annotated events that an inbox takes from their own topic. Such a type is
	// usually the producer's, so nothing has to forward it. The Checks of the app's tasks fill it.
	Received map[*catalog.Event]bool

	unforwarded []*catalog.Event                 // annotated, with no listener of this build to forward them
	refused     map[*catalog.Event]error         // those of them that only an inbox may publish
	atPublish   map[*catalog.Event][]*subscriber // those with code that runs in Publish
}

var (
	plainName  = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]{0,99}$`)
	listenerID = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]{0,349}$`)
)

const nameRule = "use up to 100 letters, digits, dashes and underscores"

// Check returns the plan and every mistake in it. It does not touch the database.
func (a *App) Check() (*Plan, []error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	events, problems := catalog.New(a.declared)
	plan := &Plan{Modules: slices.Compact(slices.Sorted(slices.Values(a.modules))), Catalog: events, Received: map[*catalog.Event]bool{}}
	for _, name := range plan.Modules {
		if !plainName.MatchString(name) {
			problems = append(problems, fmt.Errorf("module %q: %s", name, nameRule))
		} else if name == ExternalModule {
			problems = append(problems, fmt.Errorf("module %q: that name is taken by the listeners that forward events; choose another", name))
		}
	}
	for _, written := range a.listeners {
		l := *written
		l.Problems = slices.Clone(l.Problems)
		l.resolve(events)
		if a.Intercept != nil {
			a.Intercept(&l)
		}
		plan.Listeners = append(plan.Listeners, &l)
	}
	problems = append(problems, a.externalize(plan)...)
	problems = append(problems, a.schedule(plan)...)
	slices.SortStableFunc(plan.Listeners, func(a, b *Listener) int { return strings.Compare(a.ID(), b.ID()) })

	taken := map[string]*Listener{}
	for _, l := range plan.Listeners {
		if taken[l.ID()] != nil {
			l.Problem("its id is used twice; give each listener of a module its own name")
		}
		taken[l.ID()] = l
	}
	for _, l := range plan.Listeners {
		for _, id := range l.formerIDs() {
			if other := taken[id]; other != nil {
				l.Problem("its former name %q also belongs to listener %q; remove it from Formerly", id, other.ID())
			}
			taken[id] = l
		}
		for _, problem := range l.Problems {
			problems = append(problems, fmt.Errorf("listener %q: %w", l.ID(), problem))
		}
	}
	for _, check := range a.tasks.Checks {
		problems = append(problems, check(plan)...)
	}
	for _, event := range plan.unforwarded {
		if !a.PublishOnly && !plan.Received[event] {
			problems = append(problems, notForwarded(event))
		}
	}
	return plan, problems
}

// resolve finds the listener's events.
func (l *Listener) resolve(events *catalog.Catalog) {
	if l.Type == nil {
		return
	}
	if !plainName.MatchString(l.Name) {
		l.Problem(nameRule)
	}
	for _, id := range l.Formerly {
		if !listenerID.MatchString(id) {
			l.Problem("the former name %q is not a listener's name or id", id)
		}
	}
	if l.Events = events.Matching(l.Type); len(l.Events) == 0 {
		if l.Type.Kind() == reflect.Interface {
			l.Problem("no declared event implements %s; call Declare for one that does", l.Type)
		} else {
			l.Problem("event type %s is not declared; call Declare in the module that publishes it", l.Type)
		}
	}
	for _, c := range l.Conditions {
		accepted := events.Matching(c.Type)
		if slices.ContainsFunc(l.Events, func(e *catalog.Event) bool { return !slices.Contains(accepted, e) }) {
			l.Problem("its When takes %s, but the listener takes %s; give both the same type", c.Type, l.Type)
		}
	}
}

// externalize adds the listeners that forward events.
func (a *App) externalize(plan *Plan) []error {
	if a.Externalizer.Listeners != nil {
		listeners, problems := a.Externalizer.Listeners(plan.Catalog)
		for _, l := range listeners {
			l.Module = ExternalModule
		}
		plan.Listeners = append(plan.Listeners, listeners...)
		return problems
	}
	for _, event := range plan.Catalog.All() {
		if event.Topic != "" {
			plan.unforwarded = append(plan.unforwarded, event)
		}
	}
	return nil
}

func notForwarded(event *catalog.Event) error {
	return fmt.Errorf("event %s: it is annotated for topic %q, but nothing forwards it; set Config.Externalize", event.Name, event.Topic)
}

func (l *Listener) formerIDs() []string {
	ids := make([]string, len(l.Formerly))
	for i, name := range l.Formerly {
		if ids[i] = name; !strings.Contains(name, ".") {
			ids[i] = l.Module + "." + name
		}
	}
	return ids
}

func storedNames(event *catalog.Event) []string {
	return append([]string{event.Name}, event.Formerly...)
}
