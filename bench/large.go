package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/jackc/pgx/v5"

	"github.com/modulith/modulith/bench/system"
)

// drainerVariable turns this program into a process that only drains. It holds a drainOrder.
const drainerVariable = "MODULITH_BENCH_DRAINER"

type drainOrder struct {
	URL    string
	Events int
}

// largeDrainTrial drains in a process of its own, so that the memory is the drain's alone.
func largeDrainTrial(backlog system.Backlog) *trial {
	return &trial{name: "drain-2m", long: true, run: func(ctx context.Context, l *lab, sys system.System) (figures, error) {
		setup := system.Setup{Work: system.Nothing}
		return l.fresh(ctx, sys, setup, system.Backlog{}, func(db database) (figures, error) {
			if err := l.prepareInPlace(ctx, sys, db, setup, backlog); err != nil {
				return nil, err
			}
			return spawnDrainer(ctx, drainOrder{URL: db.url, Events: backlog.Events})
		})
	}}
}

// prepareInPlace stores a backlog in a database that is too large to copy.
func (l *lab) prepareInPlace(ctx context.Context, sys system.System, db database, setup system.Setup, backlog system.Backlog) error {
	if err := prepare(ctx, sys, db, setup, backlog); err != nil {
		return err
	}
	if _, err := db.Exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	return l.resetStatements(ctx)
}

func spawnDrainer(ctx context.Context, order drainOrder) (got figures, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	drainer := exec.CommandContext(ctx, self)
	drainer.Env, drainer.Stderr = append(os.Environ(), drainerVariable+"="+string(encoded)), os.Stderr
	output, err := drainer.Output()
	if err != nil {
		return nil, fmt.Errorf("the draining process: %w", err)
	}
	err = json.Unmarshal(output, &got)
	return got, err
}

func runDrainer(ctx context.Context, encoded string, stdout io.Writer) error {
	var order drainOrder
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, order.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	got, err := withApp(ctx, system.NewModulith(), database{Conn: conn, url: order.URL}, system.Setup{Work: system.Nothing},
		func(s session) (figures, error) { return s.drain(ctx, order.Events, patience) })
	if err != nil {
		return err
	}
	// Unlike getrusage, this peak owes nothing to the parent process.
	peak, err := procKilobytes("/proc/self/status", "VmHWM")
	if err != nil {
		return fmt.Errorf("read the peak memory, which needs Linux: %w", err)
	}
	got[residentMB] = peak * 1024 / 1e6
	return json.NewEncoder(stdout).Encode(got)
}
