package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/modulith/modulith/internal/search"
)

// Retirement is the result of retiring a listener.
type Retirement struct {
	Listener   string   // its current name
	Events     []string // the subscriptions that ended
	Incomplete int      // publications of those events that it is still owed; run or discard them
}

// Retire ends a listener's subscriptions, so that nothing more is recorded for
// it: to the given events under all their names, or to every event. It deletes no
// publication. An instance that starts with the listener subscribes it again.
//
// Without events, it returns [ErrListenerRunning] while a live instance runs the listener.
func (r *Registry) Retire(ctx context.Context, listener string, events ...string) (Retirement, error) {
	return r.retire(ctx, listener, events, false)
}

// PreviewRetire returns what [Registry.Retire] would, and changes nothing.
func (r *Registry) PreviewRetire(ctx context.Context, listener string, events ...string) (Retirement, error) {
	return r.retire(ctx, listener, events, true)
}

func (r *Registry) retire(ctx context.Context, typed string, events []string, dryRun bool) (Retirement, error) {
	listener, err := search.FindListener(ctx, r.store, typed)
	if err != nil {
		return Retirement{}, err
	}
	known, err := search.LoadEvents(ctx, r.store)
	if err != nil {
		return Retirement{}, err
	}
	result := Retirement{Listener: listener.Name}
	err = search.InTx(ctx, r.store, search.ByAnyMeans, func(tx search.Tx) error {
		// A starting instance subscribes under this lock, and would spread a name that is left to its former ones.
		if err := tx.Exec(ctx, search.Q(`SELECT pg_advisory_xact_lock(hashtext('{schema}'), 1)`)); err != nil {
			return err
		}
		subscribed, err := search.Rows(ctx, tx, search.Column[string],
			search.Q(`SELECT event FROM {schema}.subscription WHERE listener = ? ORDER BY event`, listener.ID))
		if err != nil {
			return err
		}
		if len(events) == 0 {
			result.Events, err = subscribed, refuseIfRunning(ctx, tx, listener)
		} else {
			result.Events, err = chooseEvents(listener, subscribed, known, events)
		}
		if err != nil || dryRun {
			return err
		}
		return tx.Exec(ctx, search.Q(`DELETE FROM {schema}.subscription WHERE listener = ? AND event = ANY (?)`, listener.ID, search.Texts(result.Events)))
	})
	if err != nil {
		return Retirement{}, err
	}
	owed := search.All(r.store, search.Incomplete()).And(search.Q(`listener = ?`, listener.ID))
	if len(events) > 0 {
		owed = owed.And(search.Q(`event = ANY (?)`, search.Texts(result.Events)))
	}
	result.Incomplete, err = owed.CountAtOnce(ctx)
	return result, err
}

func refuseIfRunning(ctx context.Context, tx search.Tx, listener search.Listener) error {
	live, err := search.Rows(ctx, tx, search.Column[int64], search.Q(`
		SELECT i.id FROM {schema}.member m JOIN {schema}.instance i ON i.id = m.instance WHERE m.listener = ? AND i.until > clock_timestamp()`, listener.ID))
	if len(live) > 0 {
		return fmt.Errorf("retiring %q: %w (live instances: %d); deploy a build without it first, or name the events that it no longer handles",
			listener.Name, ErrListenerRunning, len(live))
	}
	return err
}

// chooseEvents returns the subscriptions that the typed events stand for.
func chooseEvents(listener search.Listener, subscribed []string, known search.Events, events []string) ([]string, error) {
	var chosen []string
	for _, typed := range events {
		names, err := known.Names(typed)
		if err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(subscribed, name) })
		if len(names) == 0 {
			return nil, fmt.Errorf("listener %q is %w to %q; its events are %q", listener.Name, ErrNotSubscribed, typed, subscribed)
		}
		chosen = append(chosen, names...)
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
