package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

// bulk is work that changes many rows, a batch at a time.
type bulk struct {
	*output
	verb, done, noun string // such as "purge", "Purged" and "publication"
	dryRun           bool
}

func (c *cli) bulk(command *cobra.Command, done, noun string) *bulk {
	b := &bulk{output: &c.output, verb: command.Name(), done: done, noun: noun}
	command.Flags().BoolVar(&b.dryRun, "dry-run", false, "count, and change nothing")
	return b
}

// tally is what bulk work did, in JSON.
type tally struct {
	Count    int  `json:"count"`
	DryRun   bool `json:"dryRun"`
	Finished bool `json:"finished"`
}

// run does the work and reports how far it got, also if it failed or was interrupted.
func (b *bulk) run(work func(...registry.Option) (int, error)) (int, error) {
	n, err := b.watch(work)
	if b.worthReporting(n, err) {
		b.result(tally{n, b.dryRun, err == nil}, "%s", b.sentence(n, err))
	}
	return n, err
}

// worthReporting is false for a request that was refused before any work.
func (b *bulk) worthReporting(n int, err error) bool {
	return err == nil || n > 0 || exitCode(err) != exitUsage
}

func (b *bulk) sentence(n int, err error) string {
	switch {
	case b.dryRun && err != nil:
		return fmt.Sprintf("Counted %s before stopping. Nothing was changed.", spell.Count(n, b.noun))
	case b.dryRun:
		return fmt.Sprintf("Would %s %s. Nothing was changed.", b.verb, spell.Count(n, b.noun))
	case err != nil: // the batch whose commit got no answer may be done too
		return fmt.Sprintf("%s at least %s before stopping.", b.done, spell.Count(n, b.noun))
	}
	return fmt.Sprintf("%s %s.", b.done, spell.Count(n, b.noun))
}

// watch shows the progress of work that takes a while: in place on a terminal, and elsewhere now and then.
func (b *bulk) watch(work func(...registry.Option) (int, error)) (int, error) {
	format, every, wipe := "%s so far\n", 5*time.Second, ""
	if file, ok := b.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		format, every, wipe = "\r%s so far", 100*time.Millisecond, "\r\x1b[K"
	}
	shown := false
	defer func() {
		if shown {
			fmt.Fprint(b.stderr, wipe)
		}
	}()
	due := time.Now().Add(500 * time.Millisecond)
	options := []registry.Option{registry.Progress(func(done int) {
		if now := time.Now(); now.After(due) {
			fmt.Fprintf(b.stderr, format, spell.Number(done))
			due, shown = now.Add(every), true
		}
	})}
	if b.dryRun {
		options = append(options, registry.DryRun())
	}
	return work(options...)
}
