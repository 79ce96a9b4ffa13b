package telemetry

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/modulith/modulith/registry"
)

// collectTimeout is half of Prometheus's default for a scrape, so a silent database costs only the gauges.
const collectTimeout = 5 * time.Second

// Start offers the gauges, which query the database only when somebody collects them.
func (t *Telemetry) Start(ctx context.Context) {
	if t.lag.Enabled(ctx) {
		_ = t.readClock(ctx) // each collection tries again, and reports its error
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gauges = made(t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		// An error from a callback would make the SDK drop the application's other metrics too.
		if err := t.collect(ctx, o); err != nil {
			otel.Handle(fmt.Errorf("modulith: reading the backlog: %w", err))
		}
		return nil
	}, t.backlog, t.oldestAge, t.instances))
}

// Stop withdraws the gauges. It waits for a collection that is under way.
func (t *Telemetry) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gauges != nil {
		t.gauges = made[metric.Registration](nil, t.gauges.Unregister())
	}
}

func (t *Telemetry) collect(ctx context.Context, o metric.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	if err := t.readClock(ctx); err != nil {
		return err
	}
	stats, err := t.registry.Stats(ctx)
	for _, s := range stats {
		for state, n := range map[registry.State]int{registry.Pending: s.Pending, registry.Failed: s.Failed, registry.Dead: s.Dead} {
			o.ObserveInt64(t.backlog, int64(n), t.ofListener(s.Listener, stateKey.String(string(state))))
		}
		o.ObserveFloat64(t.oldestAge, s.OldestAge.Seconds(), t.ofListener(s.Listener))
		o.ObserveInt64(t.instances, int64(s.Instances), t.ofListener(s.Listener))
	}
	return err
}

// A reading ties the database's clock to this process's monotonic one, so that a wrong
// wall clock here has no effect on the lag.
type reading struct{ database, local time.Time }

// at returns what the database's clock showed at a local moment.
func (r *reading) at(moment time.Time) time.Time { return r.database.Add(moment.Sub(r.local)) }

func (t *Telemetry) readClock(ctx context.Context) error {
	var now time.Time
	err := t.store.DB.DB.QueryRowContext(ctx, t.store.SQL(`SELECT {schema}.clock()`)).Scan(&now)
	if err == nil { // the midpoint of the call would include the wait for a connection
		t.clock.Store(&reading{now, time.Now()})
	}
	return err
}
