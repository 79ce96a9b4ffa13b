package console

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/registry"
)

type overview struct {
	Total     registry.ListenerStats
	Listeners []registry.ListenerStats
	Blocked   []registry.BlockedKey
	Chart     chart
	Span      string
	Spans     []string
}

func (c *console) overview(ctx context.Context, p *page) error {
	o := overview{Span: cmp.Or(p.Query.Get("span"), "1h"), Spans: []string{"15m", "1h", "6h", "24h"}}
	span, err := registry.ParseAge(o.Span)
	if err != nil {
		return err
	}
	minutes, err := c.registry.Throughput(ctx, strings.TrimSpace(p.Query.Get("listener")), span)
	if err != nil {
		return err
	}
	o.Chart = newChart(minutes)

	// Each of these reads every incomplete row.
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		o.Listeners, err = c.registry.Stats(ctx)
		return err
	})
	both.Go(func() (err error) {
		// Keys that only a person can free come before those that may free themselves.
		few := registry.Page{Limit: 3}
		if o.Blocked, _, err = c.registry.Blocked(ctx, registry.Filter{States: []registry.State{registry.Dead}}, few); err == nil && len(o.Blocked) == 0 {
			o.Blocked, _, err = c.registry.Blocked(ctx, registry.Filter{}, few)
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	slices.SortStableFunc(o.Listeners, func(a, b registry.ListenerStats) int { return cmp.Compare(urgency(b), urgency(a)) })
	for _, l := range o.Listeners {
		o.Total.Pending += l.Pending
		o.Total.Failed += l.Failed
		o.Total.Dead += l.Dead
		o.Total.OldestAge = max(o.Total.OldestAge, l.OldestAge)
	}
	p.Data = o
	return nil
}

// urgency puts the listeners that need a person first.
func urgency(l registry.ListenerStats) int {
	switch {
	case l.Dead > 0:
		return 3
	case l.Failed > 0, l.Unknown > 0, l.Instances == 0 && l.Pending > 0:
		return 2
	case l.OldestAge.Minutes() >= 1:
		return 1
	}
	return 0
}
