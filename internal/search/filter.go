package search

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/store"
)

// The errors that the registry exports and documents.
var (
	ErrBadFilter   = errors.New("bad filter")
	ErrEmptyFilter = errors.New("an empty filter would match everything; name a listener, event, key, id or age")
	ErrLocked      = errors.New("another transaction keeps rows locked")
)

// State is where a publication is in its life.
type State string

// ParseState returns the state of incomplete publications that somebody typed.
func ParseState(typed string) (State, error) {
	switch state := State(strings.ToLower(strings.TrimSpace(typed))); state {
	case store.Pending, store.Failed, store.Dead:
		return state, nil
	}
	return "", fmt.Errorf("%w: state %q; use pending, failed or dead (completed and discarded publications have lists of their own)", ErrBadFilter, typed)
}

// Filter has the fields of registry.Filter, which documents them.
type Filter struct {
	Listener  string
	Event     string
	Key       string
	EventID   uuid.UUID
	IDs       []int64
	States    []State
	OlderThan time.Duration
	Before    time.Time
}

// fields returns the names of the fields that are set.
func (f Filter) fields() []string {
	var names []string
	add := func(name string, set bool) {
		if set {
			names = append(names, name)
		}
	}
	add("Listener", f.Listener != "")
	add("Event", f.Event != "")
	add("Key", f.Key != "")
	add("EventID", f.EventID != uuid.Nil)
	add("IDs", f.IDs != nil)
	add("States", f.States != nil)
	add("OlderThan", f.OlderThan != 0)
	add("Before", !f.Before.IsZero())
	return names
}

// Empty reports whether the filter matches everything.
func (f Filter) Empty() bool { return len(f.fields()) == 0 }

// Selection is the rows of a source that match a filter.
type Selection struct {
	Source
	store    *store.Store
	narrow   SQL       // the part of the condition that an index serves, if any
	lead     SQL       // a condition that every row meets, and that narrow's index needs
	rest     SQL       // the other part
	listener Listener  // if the filter names one
	before   time.Time // no row was published later, unless it is zero
}

// All selects every row of a source.
func All(s *store.Store, source Source) Selection {
	return Selection{Source: source, store: s, narrow: Q(source.where)}
}

// Select checks a filter, and looks up the names and the time that it refers to.
func Select(ctx context.Context, s *store.Store, source Source, f Filter) (Selection, error) {
	sel := All(s, source)
	conditions := map[string]SQL{}
	for _, field := range f.fields() {
		if source.refuses(field) {
			return sel, fmt.Errorf("%w: %s can't be selected by %s; leave it out", ErrBadFilter, source.name, field)
		}
		var err error
		if conditions[field], err = sel.condition(ctx, f, field); err != nil {
			return sel, err
		}
	}
	for _, field := range source.indexed {
		if condition, set := conditions[field]; set {
			sel = sel.By(field, condition)
			delete(conditions, field)
			break
		}
	}
	for _, field := range f.fields() {
		sel = sel.And(conditions[field])
	}
	return sel, nil
}

func (sel *Selection) condition(ctx context.Context, f Filter, field string) (SQL, error) {
	switch field {
	case "Listener":
		var err error
		sel.listener, err = FindListener(ctx, sel.store, f.Listener)
		return sel.listener.Owns(), err
	case "Event":
		return EventIs(ctx, sel.store, f.Event)
	case "Key":
		return Q(`key = ?::bytea`, store.Key(f.Key)), nil
	case "EventID":
		return Q(`event_id = ?::uuid`, f.EventID.String()), nil
	case "IDs":
		return Q(`id = ANY (?)`, IDs(f.IDs)), nil
	case "States":
		return stateCondition(f.States)
	case "OlderThan":
		if f.OlderThan < 0 {
			return SQL{}, fmt.Errorf("%w: OlderThan is %v; an age can't be negative", ErrBadFilter, f.OlderThan)
		}
		now, err := Now(ctx, sel.store)
		sel.before = now.Add(-f.OlderThan)
		return Q(`published_at <= ?::timestamptz`, sel.before), err
	default:
		sel.before = f.Before
		return Q(`published_at < ?::timestamptz`, f.Before), nil
	}
}

// EventIs returns the condition that a row is of the event that somebody typed, under any of its names.
func EventIs(ctx context.Context, s *store.Store, typed string) (SQL, error) {
	events, err := LoadEvents(ctx, s)
	if err != nil {
		return SQL{}, err
	}
	names, err := events.Names(typed)
	if len(names) == 0 {
		// Rows outlive their subscriptions, and then only they know how the name is spelled.
		return Q(`lower(event) = lower(?::text COLLATE "C")`, store.CleanText(strings.TrimSpace(typed))), err
	}
	return Q(`event = ANY (?)`, Texts(names)), nil
}

func stateCondition(states []State) (SQL, error) {
	var names []string
	for _, typed := range states {
		state, err := ParseState(string(typed))
		if err != nil {
			return SQL{}, err
		}
		names = append(names, string(state))
	}
	return Q(`state = ANY (?)`, Texts(names)), nil
}

// And returns the part of the selection that also meets a condition.
func (sel Selection) And(condition SQL) Selection {
	sel.rest = sel.rest.And(condition)
	return sel
}

// Through is And for a condition whose index is the best way to the rows.
func (sel Selection) Through(condition SQL) Selection {
	sel.lead, sel.narrow, sel.rest = SQL{}, condition, sel.rest.And(sel.narrow)
	return sel
}

// By is And for a condition on a field of Filter. It uses the field's index, if the source has one.
func (sel Selection) By(field string, condition SQL) Selection {
	if !slices.Contains(sel.indexed, field) {
		return sel.And(condition)
	} else if field != "IDs" {
		condition = condition.And(Q(sel.where)) // the index is a partial one
	}
	if sel = sel.Through(condition); field == "Key" {
		sel.lead = Q(`id >> 16 = ANY (ARRAY(SELECT {schema}.eras()))`)
	}
	return sel
}

// ByListener returns the part of the condition that names a listener, in a form that an index can serve.
func (sel Selection) ByListener() SQL {
	if sel.listener.ID == 0 {
		return Q(`true`)
	}
	return Q(`listener = ?::int`, sel.listener.ID)
}

// EndedBy returns the part of the selection whose column, a time after
// publication, is no later than cutoff.
func (sel Selection) EndedBy(column string, cutoff time.Time) Selection {
	if sel.before.IsZero() || cutoff.Before(sel.before) {
		sel.before = cutoff
	}
	return sel.And(Q(column+` <= ?::timestamptz`, cutoff))
}

// Where returns the selection's whole condition.
func (sel Selection) Where() SQL { return sel.narrow.And(sel.lead).And(sel.rest.Opaque()) }
