package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

func (c *cli) status() *cobra.Command {
	var maxAge string
	command := &cobra.Command{
		Use: "status", Short: "Show each listener's backlog, and who runs it", Args: cobra.NoArgs,
		Example: "  modulith status --max-age 15m    # for a monitor",
		RunE: c.connected(func(ctx context.Context, _ []string) error {
			limit, err := registry.ParseAge(cmp.Or(maxAge, "1s"))
			if err != nil {
				return err
			}
			stats, err := c.registry.Stats(ctx)
			if err != nil {
				return err
			}
			statusTable().print(&c.output, stats)
			if len(stats) == 0 {
				c.hint("No listener is subscribed yet.")
			} else if slices.ContainsFunc(stats, func(s registry.ListenerStats) bool { return s.Failed+s.Dead+s.Unknown > 0 }) {
				c.hint("\nTo see why: modulith blocked, or modulith list --state failed,dead")
			}
			if maxAge == "" {
				return nil
			}
			return checkAge(stats, limit)
		}),
	}
	command.Flags().Var(name{once{&maxAge}}, "max-age", "exit with 1 if an incomplete publication is past this `age`, such as 15m")
	return command
}

func checkAge(stats []registry.ListenerStats, limit time.Duration) error {
	var late []string
	for _, s := range stats {
		if s.OldestAge > limit {
			late = append(late, fmt.Sprintf("%s (%s)", escape(s.Listener), age(s.OldestAge)))
		}
	}
	if late != nil {
		return failedCheck{fmt.Errorf("behind by more than --max-age: %s", strings.Join(late, ", "))}
	}
	return nil
}

func statusTable() table[registry.ListenerStats] {
	return table[registry.ListenerStats]{
		header: []string{"LISTENER", "PENDING", "FAILED", "DEAD", "OLDEST", "INSTANCES", "LAST RUN", "NOTE"},
		cells: func(s registry.ListenerStats) []string {
			oldest, lastRun := "", cmp.Or(moment(s.LastRunAt), "never")
			if s.Incomplete() > 0 {
				oldest = age(s.OldestAge)
			}
			if s.Instances > 0 {
				lastRun = "now"
			}
			return []string{s.Listener, spell.Number(s.Pending), spell.Number(s.Failed), spell.Number(s.Dead), oldest, spell.Number(s.Instances), lastRun, remarks(s)}
		},
		object: func(s registry.ListenerStats) any {
			return struct {
				Listener         string    `json:"listener"`
				Events           []string  `json:"events"`
				Pending          int       `json:"pending"`
				Failed           int       `json:"failed"`
				Dead             int       `json:"dead"`
				Unknown          int       `json:"unknown"`
				OldestAgeSeconds float64   `json:"oldestAgeSeconds"`
				Instances        int       `json:"instances"`
				LastRunAt        time.Time `json:"lastRunAt,omitzero"`
			}{s.Listener, append([]string{}, s.Events...), s.Pending, s.Failed, s.Dead, s.Unknown, s.OldestAge.Seconds(), s.Instances, s.LastRunAt}
		},
	}
}

func remarks(s registry.ListenerStats) string {
	var all []string
	if len(s.Events) == 0 {
		all = append(all, "retired")
	}
	if s.Instances == 0 {
		all = append(all, "nobody runs it")
	}
	if s.Unknown > 0 {
		all = append(all, spell.Number(s.Unknown)+" for another build")
	}
	return strings.Join(all, "; ")
}
