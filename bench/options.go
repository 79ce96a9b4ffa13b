package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modulith/modulith/bench/system"
)

type options struct {
	workloads, systems []string
	rounds, longRounds int
	scale              float64
	drain, flow        time.Duration
	out, cpuProfile    string
	statements         int
	rewriteWatermill   bool
}

func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	known := []string{system.Modulith, system.River, system.Watermill, system.Spring, system.Bare}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	picked := flags.String("workloads", ".*", "names or regular expressions, with commas between: "+workloadNames(workloads(o)))
	systems := flags.String("systems", strings.Join(known, ","), "the systems to run")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each measurement")
	flags.IntVar(&o.longRounds, "long-rounds", 1, "runs of drain-2m, snapshot and history-*")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every count and duration; 0.01 makes a smoke run")
	flags.DurationVar(&o.drain, "drain", 3*time.Second, "when a drain beside peers stops and reports its rate so far")
	flags.DurationVar(&o.flow, "flow", 2500*time.Millisecond, "how long a flow publishes")
	flags.StringVar(&o.out, "out", "results", "the `folder` for benchmark.md and benchmark.svg; empty writes none")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write this process's CPU profile to a `file`")
	flags.IntVar(&o.statements, "statements", 0, "after each run, print the `n` slowest statements from pg_stat_statements")
	flags.BoolVar(&o.rewriteWatermill, "rewrite-watermill", false, "replace Watermill's read query with one that seeks in its primary key")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: pick workloads with -workloads", flags.Arg(0))
	}
	if o.rounds < 1 || o.longRounds < 1 || !(o.scale > 0) || o.drain <= 0 || o.flow <= 0 {
		return o, errors.New("-rounds, -long-rounds, -scale, -drain and -flow must be above zero")
	}
	o.workloads = split(*picked)
	names := split(strings.ToLower(*systems))
	for _, name := range names {
		if !slices.Contains(known, name) {
			return o, fmt.Errorf("no system is called %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	o.systems = slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) })
	return o, nil
}

func split(list string) []string {
	items := strings.Split(list, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// count scales a number of events.
func (o options) count(n int) int { return max(int(float64(n)*o.scale), 10) }

// lasting scales a duration.
func (o options) lasting(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*o.scale), 100*time.Millisecond)
}

// pickRows keeps the rows of the workloads whose whole name matches a pattern.
func pickRows(rows []row, patterns []string) ([]row, error) {
	picked := map[string]bool{}
	for _, pattern := range patterns {
		matcher, err := regexp.Compile("(?i)^(?:" + pattern + ")$")
		if err != nil {
			return nil, fmt.Errorf("-workloads: %w", err)
		}
		found := false
		for _, r := range rows {
			if matcher.MatchString(r.workload) {
				picked[r.workload], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no workload matches %q: choose from %s", pattern, workloadNames(rows))
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !picked[r.workload] }), nil
}

func workloadNames(rows []row) string {
	var names []string
	for _, r := range rows {
		names = append(names, r.workload)
	}
	return strings.Join(slices.Compact(names), ", ")
}
