package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/modulith/modulith/internal/store"
)

// UnknownListenerError means that no listener has, or had, a name.
type UnknownListenerError struct {
	Name string
	Near []string // the most similar names, best first
}

func (e *UnknownListenerError) Error() string {
	if len(e.Near) == 0 {
		return fmt.Sprintf("no listener is called %q; `modulith status` lists them", e.Name)
	}
	return fmt.Sprintf("no listener is called %q; did you mean one of %q?", e.Name, e.Near)
}

// Listener is a listener as it is stored.
type Listener struct {
	ID   int64
	Name string
	IDs  []int64 // with those of the listeners merged into it, which completed rows still carry
}

// Owns returns the condition that a row is the listener's.
func (l Listener) Owns() SQL { return Q(`listener = ANY (?::int[])`, store.Ints(l.IDs)) }

// FindListener returns the listener that has, or had, the name that somebody typed.
func FindListener(ctx context.Context, s *store.Store, typed string) (Listener, error) {
	type alias struct {
		name, current string
		id, merged    int64
	}
	aliases, err := Query(ctx, s, ByAnyMeans, func(a *alias) []any { return []any{&a.name, &a.current, &a.id, &a.merged} }, Q(`
		SELECT n.name, l.name, l.id, coalesce(merged.id, l.id) FROM {schema}.listener_name n
		JOIN {schema}.listener l ON l.id = n.listener LEFT JOIN {schema}.listener merged ON merged.name = n.name`))
	if err != nil {
		return Listener{}, err
	}
	current := make(map[string]string, len(aliases))
	for _, a := range aliases {
		current[a.name] = a.current
	}
	typed = strings.TrimSpace(typed)
	meant := meanings(typed, current)
	if len(meant) == 0 {
		return Listener{}, &UnknownListenerError{Name: typed, Near: Near(typed, slices.Collect(maps.Keys(current)))}
	} else if len(meant) > 1 {
		return Listener{}, &UnknownListenerError{Name: typed, Near: meant}
	}
	found := Listener{Name: meant[0]}
	for _, a := range aliases {
		if a.current == found.Name {
			found.ID, found.IDs = a.id, append(found.IDs, a.id, a.merged)
		}
	}
	slices.Sort(found.IDs)
	found.IDs = slices.Compact(found.IDs)
	return found, nil
}

// meanings returns what typed stands for: its entry in names, or else those of its other spellings.
func meanings(typed string, names map[string]string) []string {
	if meaning, exact := names[typed]; exact {
		return []string{meaning}
	}
	var meant []string
	for name, meaning := range names {
		if strings.EqualFold(name, typed) {
			meant = append(meant, meaning)
		}
	}
	slices.Sort(meant)
	return slices.Compact(meant)
}

// Events maps each event name that has a subscriber or was renamed to one name of the same event.
type Events map[string]string

// LoadEvents returns the known event names.
func LoadEvents(ctx context.Context, s *store.Store) (Events, error) {
	renames, err := Query(ctx, s, ByAnyMeans, func(r *store.Rename) []any { return []any{&r.Former, &r.Name} }, Q(`
		SELECT event COLLATE "default", event COLLATE "default" FROM {schema}.subscription
		UNION SELECT former, name FROM {schema}.former_event_name ORDER BY 1, 2`))
	events := Events{}
	for _, r := range renames {
		events[r.Former], events[r.Name] = r.Former, r.Name
	}
	for _, r := range renames {
		if from, to := events[r.Former], events[r.Name]; from != to {
			for _, name := range events.namesOf(from) {
				events[name] = to
			}
		}
	}
	return events, err
}

func (e Events) namesOf(event string) []string {
	var names []string
	for name, meaning := range e {
		if meaning == event {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Names returns every name of the event that somebody typed, or none if it is not known.
func (e Events) Names(typed string) ([]string, error) {
	switch meant := meanings(strings.TrimSpace(typed), e); len(meant) {
	case 0:
		return nil, nil
	case 1:
		return e.namesOf(meant[0]), nil
	default:
		return nil, fmt.Errorf("%w: event %q could be any of %q; type it in the same case", ErrBadFilter, typed, meant)
	}
}

// Near returns up to five names that contain typed or differ little from it, best first.
func Near(typed string, names []string) []string {
	const most, longest = 5, 200
	typed = strings.ToLower(strings.TrimSpace(typed))
	if typed == "" || len(typed) > longest {
		return nil
	}
	var near []string
	distance := map[string]int{}
	for _, name := range names {
		lower := strings.ToLower(name)
		_, withoutModule, _ := strings.Cut(lower, ".")
		distance[name] = min(levenshtein.ComputeDistance(typed, lower), levenshtein.ComputeDistance(typed, withoutModule))
		if distance[name] <= max(2, len(typed)/3) || strings.Contains(lower, typed) {
			near = append(near, name)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distance[a]-distance[b], strings.Compare(a, b)) })
	return near[:min(most, len(near))]
}
