package main

import (
	"context"

	"github.com/modulith/modulith/bench/report"
	"github.com/modulith/modulith/bench/system"
)

// metric names one of the figures that a run yields.
type metric string

const (
	rate           metric = "rate"
	flowRate       metric = "flow"
	walBytes       metric = "wal"
	p50            metric = "p50"
	p99            metric = "p99"
	backlogSeconds metric = "backlog"
	residentMB     metric = "resident"
	startMillis    metric = "start"
)

type figures map[metric]float64

// trial is an experiment that one system runs at a time.
type trial struct {
	name string
	long bool // it runs -long-rounds times, not -rounds
	run  func(context.Context, *lab, system.System) (figures, error)
}

// entry is a trial for one system.
type entry struct {
	trial  *trial
	system string
}

// source says where a figure of the table comes from.
type source struct {
	entry
	metric   metric
	borrowed bool
	minus    *source // whose median is taken off
}

// row is a line of the table. Its first cell is the library's.
type row struct {
	workload, title, unit string
	lowerIsBetter         bool
	cells                 []source
	goals                 []goal
}

// goal is a factor over the best of some figures or, without any, a limit.
// With neither a factor nor a limit it only shows the ratio.
type goal struct {
	text          string
	against       []source
	factor, limit float64
}

func (t *trial) of(m metric, systems ...string) []source {
	sources := make([]source, len(systems))
	for i, name := range systems {
		sources[i] = source{entry: entry{t, name}, metric: m}
	}
	return sources
}

func borrowed(sources []source) (marked []source) {
	for _, s := range sources {
		s.borrowed = true
		marked = append(marked, s)
	}
	return marked
}

func minus(sources []source, base source) (net []source) {
	for _, s := range sources {
		s.minus = &base
		net = append(net, s)
	}
	return net
}

// results holds the figures of each round.
type results struct {
	rounds map[entry][]figures
	failed map[entry]bool
}

// sample is empty if any round failed: the other rounds would flatter it.
func (r results) sample(s source) (sample report.Sample) {
	base := report.Sample{0}
	if s.minus != nil {
		base = r.sample(*s.minus)
	}
	if r.failed[s.entry] || len(base) == 0 {
		return nil
	}
	for _, round := range r.rounds[s.entry] {
		sample = append(sample, round[s.metric]-base.Median())
	}
	return sample
}

func (r results) table(rows []row, systems []string) report.Table {
	table := report.Table{Systems: systems}
	for _, row := range rows {
		line := report.Row{Title: row.title, Unit: row.unit, LowerIsBetter: row.lowerIsBetter, Cells: map[string]report.Cell{}}
		for _, s := range row.cells {
			line.Cells[s.system] = report.Cell{Sample: r.sample(s), Failed: r.failed[s.entry], Borrowed: s.borrowed}
		}
		for _, g := range row.goals {
			line.Checks = append(line.Checks, r.check(row, g))
		}
		table.Rows = append(table.Rows, line)
	}
	return table
}

func (r results) check(row row, g goal) report.Check {
	own := r.sample(row.cells[0])
	if len(g.against) == 0 {
		return report.AtMost(g.text, own, g.limit)
	}
	var others []report.Sample
	for _, s := range g.against {
		others = append(others, r.sample(s))
	}
	check := report.Compare(g.text, own, others, g.factor, row.lowerIsBetter)
	if g.factor == 0 {
		check.Verdict = ""
	}
	return check
}
