package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

func (c *cli) resubmit() *cobra.Command {
	command := &cobra.Command{
		Use: "resubmit [ID...]", Short: "Make failed or dead publications due now",
		Long: `Make failed publications due now, and dead ones if you name their ids or --state dead.
A running instance tries them within a moment. It leaves alone those that are due or
running, and those whose handler asked to wait.`,
		Example: "  modulith resubmit 42\n  modulith resubmit --listener mail.send --state dead",
	}
	b := c.bulk(command, "Resubmitted", "publication")
	return c.filtered(command, func(ctx context.Context, filter registry.Filter) (int, error) {
		n, err := b.run(func(options ...registry.Option) (int, error) { return c.registry.Resubmit(ctx, filter, options...) })
		if err != nil {
			return n, err
		}
		if filter.IDs == nil && filter.States == nil {
			filter.States = []registry.State{registry.Dead}
			if dead, _ := c.registry.Count(ctx, filter); dead > 0 { // the work is done, so a failure here costs only the hint
				c.hint("Left alone: %s. Add --state dead to resubmit them.", spell.Count(dead, "dead publication"))
			}
		} else if n < len(filter.IDs) {
			c.hint("Not every id matched a publication that waits for resubmission; modulith show ID tells its state.")
		}
		return n, nil
	})
}

func (c *cli) discard() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use: "discard [ID...] --reason TEXT", Short: "Give up incomplete publications, which frees their keys",
		Long: `Give up incomplete publications. Their listeners never get them, and the keys that they held
go on. "modulith list discarded" shows them afterwards, with the reason.`,
		Example: `  modulith discard 42 --reason "the customer was deleted"`,
	}
	command.Flags().Var(once{&reason}, "reason", "the `text` to record (required)")
	b := c.bulk(command, "Discarded", "publication")
	return c.filtered(command, func(ctx context.Context, filter registry.Filter) (int, error) {
		n, err := b.run(func(options ...registry.Option) (int, error) {
			return c.registry.Discard(ctx, filter, reason, options...)
		})
		if errors.Is(err, registry.ErrNoReason) {
			err = usageError{errors.New("a discard is recorded with its reason; add --reason")}
		} else if err == nil && n < len(filter.IDs) {
			c.hint("Not every id matched an incomplete publication; modulith show ID tells its state.")
		}
		return n, err
	})
}

func (c *cli) replay() *cobra.Command {
	var to string
	var all bool
	command := &cobra.Command{
		Use: "replay --to LISTENER", Short: "Deliver completed events to one listener again", Args: cobra.NoArgs,
		Long: `Deliver completed events to one listener, in order and once for each event, also if it had
them before. A new listener must have started once. --listener picks whose completed
publications to read, and is rarely needed.`,
		Example: "  modulith replay --to reports.totals --all --dry-run\n  modulith replay --to mail.send --key 42",
	}
	command.Flags().Var(name{once{&to}}, "to", "the `listener` that gets them (required)")
	command.Flags().BoolVar(&all, "all", false, "allow an empty filter, which replays the whole archive")
	complete(command, "to", c.listenerNames)
	b := c.bulk(command, "Replayed", "event")
	return c.filtered(command, func(ctx context.Context, filter registry.Filter) (int, error) {
		if to == "" {
			return 0, usageError{errors.New("name the listener that gets the events with --to")}
		} else if !all && search.Filter(filter).Empty() {
			return 0, usageError{errors.New("an empty filter would replay the whole archive; narrow it, or add --all")}
		}
		return b.run(func(options ...registry.Option) (int, error) { return c.archive.Replay(ctx, to, filter, options...) })
	}, "state")
}
