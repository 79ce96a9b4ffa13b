// Bench measures this library beside River, Watermill SQL and Spring Modulith,
// and prints one table. README.md has the method and each peer's settings.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/modulith/modulith/bench/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if order := os.Getenv(drainerVariable); order != "" {
		err = runDrainer(ctx, order, os.Stdout)
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if a measurement failed. A missed goal is a result, not a failure.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	opts, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	rows, err := pickRows(workloads(opts), opts.workloads)
	if err != nil {
		return err
	}
	if opts.out != "" {
		if err := os.MkdirAll(opts.out, 0o750); err != nil {
			return err
		}
	}
	if opts.cpuProfile != "" {
		file, err := os.Create(opts.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	began := time.Now()
	lab, err := openLab(ctx, opts, stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.close()) }()
	machine, err := describeMachine(ctx, lab)
	if err != nil {
		return err
	}
	results, failures := measure(ctx, lab, rows)

	table := results.table(rows, opts.systems)
	table.Notes = append([]string{
		fmt.Sprintf("`%s` took %s. Rounds: %d.", strings.Join(append([]string{"go run -C bench ."}, args...), " "),
			time.Since(began).Round(time.Second), opts.rounds),
		fmt.Sprintf("Each cell is a median and its range. A ratio above 1 favours modulith. Flows publish for %s. "+
			"A drain beside peers that is unfinished after %s stops, and its rate so far counts (Watermill's only with OnTx).", opts.lasting(opts.flow), opts.lasting(opts.drain)),
		"The snapshot flow, the drain of 2 million and the rows beside 5 million completed ones are for modulith alone. Their rounds: " +
			strconv.Itoa(opts.longRounds) + ".",
		"† The system does the same work as in an earlier row, whose figure is repeated: peers ignore keys, and River and Spring have no batch listener.",
	}, machine...)
	fmt.Fprint(stdout, table.Markdown())
	return errors.Join(failures, save(table, opts.out))
}

func save(table report.Table, dir string) error {
	if dir == "" {
		return nil
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "benchmark.md"), []byte(table.Markdown()), 0o600),
		os.WriteFile(filepath.Join(dir, "benchmark.svg"), []byte(table.SVG()), 0o600))
}
