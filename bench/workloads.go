package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/modulith/modulith/bench/system"
)

const (
	lib       = system.Modulith
	river     = system.River
	watermill = system.Watermill
	spring    = system.Spring
	bare      = system.Bare

	perSecond = "events/s"
)

// workloads lists the table's rows. Rows that name the same trial share its runs.
func workloads(o options) []row {
	plain := drainTrial("drain", system.Setup{Work: system.Nothing}, system.Backlog{Events: o.count(200_000)}, o.lasting(o.drain))
	flow := flowTrial("flow", system.Setup{Work: system.Nothing}, o.flatOut(o.flow))
	return slices.Concat(drainRows(o, plain), flowRows(o, flow), latencyRows(o), troubleRows(o, plain, flow), sizeRows(o, plain))
}

func (o options) flatOut(d time.Duration) system.Load {
	return system.Load{Publishers: 16, Duration: o.lasting(d)}
}

func drainRows(o options, plain *trial) []row {
	drain := func(name string, work system.Work, keys int) *trial {
		return drainTrial(name, system.Setup{Work: work}, system.Backlog{Events: o.count(200_000), Keys: keys}, o.lasting(o.drain))
	}
	rated := func(workload, title string, own, peers []source) row {
		return row{
			workload: workload, title: title, unit: perSecond, cells: slices.Concat(own, peers),
			goals: []goal{{text: "3x best", factor: 3, against: peers}},
		}
	}
	peers := plain.of(rate, river, watermill, spring)
	kafka, tx, batch := drain("kafka", system.Kafka, 0), drain("tx", system.InsertTx, 0), drain("batch", system.InsertBatch, 0)
	return []row{
		rated("drain", "Drain, distinct keys", plain.of(rate, lib), peers),
		rated("drain-100-keys", "Drain, 100 keys", drain("drain-100-keys", system.Nothing, 100).of(rate, lib), borrowed(peers)),
		rated("drain-1-key", "Drain, one key", drain("drain-1-key", system.Nothing, 1).of(rate, lib), borrowed(peers)),
		rated("kafka", "Drain to Kafka", kafka.of(rate, lib), kafka.of(rate, river, watermill, spring)),
		{
			workload: "tx", title: "Drain, OnTx with an insert", unit: perSecond, cells: tx.of(rate, lib, river, watermill, spring),
			goals: []goal{{text: "2x River and Spring", factor: 2, against: tx.of(rate, river, spring)}},
		},
		rated("batch", "Drain, OnBatch with inserts", batch.of(rate, lib), append(batch.of(rate, watermill), borrowed(tx.of(rate, river, spring))...)),
	}
}

func flowRows(o options, flow *trial) []row {
	three := flowTrial("flow-3-listeners", system.Setup{Work: system.Nothing, Listeners: 3}, o.flatOut(o.flow))
	slow := flowTrial("flow-5ms", system.Setup{Work: system.Sleep, Workers: 64}, o.flatOut(o.flow))
	net := func(systems ...string) []source {
		return minus(flow.of(walBytes, systems...), flow.of(walBytes, bare)[0])
	}
	return []row{
		{
			workload: "flow", title: "Flow, one listener", unit: perSecond, cells: flow.of(rate, lib, river, watermill, spring, bare),
			goals: []goal{
				{text: "2x River and Spring", factor: 2, against: flow.of(rate, river, spring)},
				{text: "ahead of Watermill", factor: 1, against: flow.of(rate, watermill)},
				{text: "0.65 of bare", factor: 0.65, against: flow.of(rate, bare)},
			},
		},
		{
			workload: "flow-3-listeners", title: "Flow, three listeners", unit: perSecond,
			cells: append(three.of(rate, lib, river, watermill, spring), borrowed(flow.of(rate, bare))...),
			goals: []goal{
				{text: "2x River and Spring", factor: 2, against: three.of(rate, river, spring)},
				{text: "0.45 of bare", factor: 0.45, against: flow.of(rate, bare)},
			},
		},
		{
			workload: "flow-5ms", title: "Flow, 5 ms handler, 64 workers", unit: perSecond, cells: slow.of(rate, lib, river, watermill, spring),
			goals: []goal{{text: "2x best", factor: 2, against: slow.of(rate, river, watermill, spring)}},
		},
		{
			workload: "wal", title: "WAL per event, over bare", unit: "bytes", lowerIsBetter: true, cells: net(lib, river, watermill, spring),
			goals: []goal{{text: "a third of River's", factor: 3, against: net(river)}},
		},
	}
}

func latencyRows(o options) (rows []row) {
	add := func(workload, title string, instances int, systems ...string) {
		t := flowTrial(workload, system.Setup{Work: system.Nothing, Pace: system.Latency, Instances: instances, Timed: true},
			system.Load{Publishers: 1, Interval: 10 * time.Millisecond, Duration: o.lasting(o.flow)})
		for _, m := range []metric{p50, p99} {
			rows = append(rows, row{
				workload: workload, title: fmt.Sprintf(title, m), unit: "ms", lowerIsBetter: true, cells: t.of(m, systems...),
				goals: []goal{{text: "1.5x River and Watermill", factor: 1.5, against: t.of(m, river, watermill)}},
			})
		}
	}
	add("latency", "Latency, %s", 1, lib, river, watermill, spring)
	add("latency-3-instances", "Latency, three instances, %s", 3, lib, river, watermill)
	return rows
}

// share is a row of the library alone, whose goal is a share of another of its rates.
func share(workload, title string, own []source, text string, factor float64, base []source) row {
	return row{workload: workload, title: title, unit: perSecond, cells: own, goals: []goal{{text: text, factor: factor, against: base}}}
}

// capped is a row of the library alone, whose goal is a limit.
func capped(workload, title, unit string, own []source, limit float64) row {
	return row{
		workload: workload, title: title, unit: unit, lowerIsBetter: true, cells: own,
		goals: []goal{{text: fmt.Sprintf("at most %g", limit), limit: limit}},
	}
}

func troubleRows(o options, plain, flow *trial) []row {
	stuck := func(name, title string, work system.Work) row {
		t := drainTrial(name, system.Setup{Work: work}, system.Backlog{Events: o.count(200_000), Stuck: o.count(100_000)}, patience)
		return share(name, title, t.of(rate, lib), "0.7 of the drain", 0.7, plain.of(rate, lib))
	}
	few, many := recoveryTrial(o.count(20_000)).of(rate, lib), recoveryTrial(o.count(200_000)).of(rate, lib)
	load := o.flatOut(time.Minute)
	load.Keys = 100
	snapshot := snapshotTrial(load)
	return []row{
		stuck("failing-key", "Other keys, 100,000 behind a failing one", system.FailStuck),
		stuck("slow-key", "Other keys, 100,000 behind a slow one", system.SlowStuck),
		{workload: "recovery", title: "Recovery of 20,000 failed keys", unit: perSecond, cells: few},
		share("recovery", "Recovery of 200,000 failed keys", many, "linear: 0.85 of 20,000", 0.85, few),
		share("snapshot", "Flow for 60 s under a held snapshot", snapshot.of(rate, lib), "no goal: share of the flow", 0, flow.of(rate, lib)),
		capped("snapshot", "Its longest backlog", "s", snapshot.of(backlogSeconds, lib), 1),
	}
}

func sizeRows(o options, plain *trial) []row {
	large := largeDrainTrial(system.Backlog{Events: o.count(2_000_000)})
	one, three := instancesTrial(o, 1).of(rate, lib), instancesTrial(o, 3).of(rate, lib)
	rows := []row{
		{workload: "instances", title: "One instance, 5 ms handlers", unit: perSecond, cells: one},
		share("instances", "Three instances, 5 ms handlers", three, "2.6x one instance", 2.6, one),
		capped("idle", "Idle, 200 listeners", "statements/s", idleTrial(o).of(rate, lib), 10),
		share("drain-2m", "Drain 2 million", large.of(rate, lib), "0.85 of the drain", 0.85, plain.of(rate, lib)),
		capped("drain-2m", "Its peak resident memory", "MB", large.of(residentMB, lib), 100),
		capped("drain-2m", "Its time in Start", "ms", large.of(startMillis, lib), 1000),
	}
	for _, mode := range []string{"archived", "marked"} {
		name := "history-" + mode
		none, full := historyTrial(o, name+"-none", mode == "marked", 0), historyTrial(o, name, mode == "marked", o.count(5_000_000))
		rows = append(rows,
			share(name, "Drain beside 5 million "+mode, full.of(rate, lib), "0.85 of none", 0.85, none.of(rate, lib)),
			share(name, "Flow beside 5 million "+mode, full.of(flowRate, lib), "0.85 of none", 0.85, none.of(flowRate, lib)))
	}
	return rows
}
