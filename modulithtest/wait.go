package modulithtest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

// Wait returns when every committed event has been handled, and so have the
// events that followed from it. It runs quick retries at once, and leaves the
// clock alone. If a publication can't complete, Wait fails the test as soon as
// nothing else runs, and says which and why.
func (a *App) Wait() {
	a.t.Helper()
	if stuck := a.Stuck(); len(stuck) > 0 {
		a.t.Fatal("modulithtest: the bus is stuck:" + a.describe(stuck))
	}
}

// WaitAllowingFailures is like [App.Wait], for a test that expects failures: it
// returns when nothing else can run, whatever is left. [App.Stuck] says what is.
func (a *App) WaitAllowingFailures() {
	a.t.Helper()
	for probes := 0; ; {
		switch state := a.rest(); {
		case state.retrying:
			a.exec("hurrying retries", `UPDATE {schema}.publication SET due_at = {schema}.clock() WHERE hold = 'error' AND due_at IS NOT NULL`)
		case state.parked && probes < maxProbes:
			probes++
			a.probe()
		default:
			return
		}
	}
}

// Stuck returns the publications that are left after [App.WaitAllowingFailures],
// oldest first. One whose handler returned listener.Unavailable has the Hold "unavailable".
func (a *App) Stuck() []registry.Publication {
	a.t.Helper()
	a.WaitAllowingFailures()
	stuck, err := a.incomplete(a.t.Context())
	a.must("listing publications", err)
	return stuck
}

// maxProbes is how often one wait tries a listener that is unavailable.
const maxProbes = 3

func (a *App) probe() {
	a.t.Helper()
	a.exec("probing", `UPDATE {schema}.publication SET due_at = {schema}.clock() WHERE hold = 'unknown'`)
}

// A state is what one snapshot of the tables shows.
type state struct {
	busy     bool       // something is running, or may run now
	retrying bool       // one waits for a quick retry
	parked   bool       // one waits for a probe
	due      *time.Time // the next retry or delayed event
	failures
}

// The handler of a publication commits its follow-ups no later than its completion, and a delayed
// event becomes publications in one transaction. So no snapshot falls between two steps of a chain.
const stateSQL = `
WITH incomplete AS (
	SELECT p.*, l.name = ANY ($1::text[]) OR NOT EXISTS (SELECT FROM {schema}.blockers(p.listener, p.key, p.id)) AS free
	FROM {schema}.publication p JOIN {schema}.listener l ON l.id = p.listener WHERE completed_at IS NULL),
soonest AS (SELECT min(due_at) AS due_at FROM {schema}.delayed)
SELECT
	count(*) FILTER (WHERE free AND (hold IS NULL OR due_at <= $2)) > 0 OR EXISTS (SELECT FROM soonest WHERE due_at <= $2),
	count(*) FILTER (WHERE hold = 'error' AND due_at > $2) > 0,
	count(*) FILTER (WHERE hold = 'unknown') > 0,
	least(min(due_at) FILTER (WHERE due_at > $2), (SELECT due_at FROM soonest)),
	min(published_at) FILTER (WHERE state = 'failed' OR hold = 'unknown'),
	min(first_failed_at) FILTER (WHERE state = 'failed'),
	coalesce(max(id) FILTER (WHERE state = 'failed' OR hold = 'unknown'), 0)
FROM incomplete`

// rest waits until nothing can happen before the clock moves.
func (a *App) rest() (s state) {
	a.t.Helper()
	unordered := []string{}
	for _, l := range a.plan.Listeners {
		if l.Unordered {
			unordered = append(unordered, l.ID())
		}
	}
	query := a.wired.Store.SQL(stateSQL)
	for began := time.Now(); ; {
		// The look has a patience of its own, for handlers that hold every connection.
		ctx, cancel := context.WithTimeout(a.t.Context(), max(a.patience, reportTime))
		err := a.DB.DB.QueryRowContext(ctx, query, unordered, a.Now()).
			Scan(&s.busy, &s.retrying, &s.parked, &s.due, &s.published, &s.first, &s.newest)
		cancel()
		if a.must("looking at the bus", err); !s.busy {
			return s
		}
		waited := time.Since(began)
		if waited > a.patience {
			a.t.Fatalf("modulithtest: the bus is still busy after %v:%s", a.patience, a.report())
		}
		a.wired.Dispatcher().Sweep()
		<-time.After(min(max(time.Millisecond, waited/8), 50*time.Millisecond))
	}
}

func (a *App) incomplete(ctx context.Context) (all []registry.Publication, err error) {
	for page := (registry.Page{Limit: 1000}); ; {
		var rows []registry.Publication
		if rows, page.After, err = a.Bus.Registry().List(ctx, registry.Filter{}, page); err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.Hold == string(store.HoldUnknown) { // see parkWhenUnavailable
				row.Hold = holdUnavailable
			}
			all = append(all, row)
		}
		if page.After == "" {
			return all, nil
		}
	}
}

const (
	holdUnavailable = "unavailable"
	reportRows      = 20
	reportTime      = 30 * time.Second
)

// report describes what is left to do, if anything, also once the test's context has ended.
func (a *App) report() string {
	ctx, cancel := context.WithTimeout(context.Background(), reportTime)
	defer cancel()
	rows, err := a.incomplete(ctx)
	if err != nil {
		return "\n  can't list the publications: " + err.Error()
	}
	report := a.describe(rows)
	delayed, _, _ := a.Bus.Registry().Delayed(ctx, registry.Filter{}, registry.Page{Limit: reportRows}) // only a hint
	for _, d := range delayed {
		if a.plan.Catalog.Named(d.Event) != nil {
			report += fmt.Sprintf("\n  %s (key %q) is delayed for another %v", d.Event, d.Key, d.DueAt.Sub(a.Now()))
		}
	}
	return report
}

func (a *App) describe(rows []registry.Publication) string {
	var b strings.Builder
	heads := map[[2]string]int64{}
	for _, p := range rows[:min(len(rows), reportRows)] {
		lane := [2]string{p.Listener, p.Key}
		why := "running or queued"
		switch {
		case p.Hold == holdUnavailable:
			why = "its dependency is unavailable"
		case p.Hold == string(store.HoldAsked):
			why = fmt.Sprintf("it asked to wait for another %v", p.DueAt.Sub(a.Now()))
		case p.Hold != "":
			why = fmt.Sprintf("%s after attempt %d", p.State, p.Attempts)
		case heads[lane] != 0:
			why = fmt.Sprintf("it waits behind #%d", heads[lane])
		}
		if p.Hold != "" && p.Key != "" && heads[lane] == 0 {
			heads[lane] = p.ID
		}
		fmt.Fprintf(&b, "\n  #%d %s (key %q) for %s: %s", p.ID, p.Event, p.Key, p.Listener, why)
		if p.LastError != "" {
			b.WriteString(": " + strings.ReplaceAll(p.LastError, "\n", "\n      "))
		}
	}
	if len(rows) > reportRows {
		fmt.Fprintf(&b, "\n  and %d more", len(rows)-reportRows)
	}
	return b.String()
}
