package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

func (c *cli) purge() *cobra.Command {
	command := &cobra.Command{
		Use: "purge", Short: "Delete completed publications before retention does", Args: cobra.NoArgs,
		Example: "  modulith purge --older-than 7d --dry-run",
	}
	b := c.bulk(command, "Purged", "completed publication")
	return c.filtered(command, func(ctx context.Context, filter registry.Filter) (int, error) {
		return b.run(func(options ...registry.Option) (int, error) { return c.archive.Purge(ctx, filter, options...) })
	}, "state")
}

func (c *cli) erase() *cobra.Command {
	var subject registry.Subject
	command := &cobra.Command{
		Use: "erase (--key KEY | --field PATH --value VALUE)", Short: "Remove one customer's events from every table", Args: cobra.NoArgs,
		Long: `Remove one customer's events from every table of the schema, also those that are not delivered
yet. It does not reach what was sent to Kafka, or backups. A key matches events of every name.`,
		Example: "  modulith erase --field customer.id --value 42 --dry-run",
	}
	command.Flags().Var(once{&subject.Key}, "key", "the events' `key`, byte for byte")
	command.Flags().Var(name{once{&subject.Field}}, "field", "a `path` into JSON payloads, such as customer.id")
	command.Flags().Var(once{&subject.Value}, "value", "the `text` or number that the field holds, without quotes")
	b := c.bulk(command, "Erased", "event")
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		var e registry.Erasure
		n, err := b.watch(func(options ...registry.Option) (_ int, err error) {
			e, err = c.registry.Erase(ctx, subject, options...)
			return e.Events, err
		})
		if errors.Is(err, registry.ErrEmptyFilter) {
			return usageError{errors.New("say whose events to erase, with --key, or --field and --value")}
		} else if b.worthReporting(n, err) {
			c.reportErasure(e, tally{n, b.dryRun, err == nil}, b.sentence(n, err))
		}
		return err
	})
	return command
}

func (c *cli) reportErasure(e registry.Erasure, t tally, sentence string) {
	rows := map[string]int{
		"delayed": e.Delayed, "incomplete": e.Incomplete, "completed": e.Completed,
		"discarded": e.Discarded, "outbox": e.Outbox, "rejected": e.InboxRejected,
	}
	var places []string
	for place, n := range rows {
		if n > 0 {
			places = append(places, place+" "+spell.Number(n))
		}
	}
	if slices.Sort(places); places != nil {
		sentence += " Rows: " + strings.Join(places, ", ") + "."
	}
	c.result(struct {
		tally
		Rows       map[string]int `json:"rows"`
		Unsearched int            `json:"unsearched"`
	}{t, rows, e.Unsearched}, "%s", sentence)
	if e.Unsearched > 0 {
		c.note("Not searched: %s whose payload is not JSON. Erase by --key as well.", spell.Count(e.Unsearched, "row"))
	}
}

func (c *cli) retire() *cobra.Command {
	var events []string
	var dryRun bool
	command := &cobra.Command{
		Use: "retire LISTENER", Short: "End the subscriptions of a listener whose code is gone", Args: one("the listener, as module.name"),
		Long: `End a listener's subscriptions, so that nothing more is recorded for it. It deletes no
publication. An instance that starts with the listener subscribes it again.`,
		ValidArgsFunction: c.listenerNames,
		RunE: c.connected(func(ctx context.Context, args []string) error {
			retire, verb := c.registry.Retire, "Retired"
			if dryRun {
				retire, verb = c.registry.PreviewRetire, "Would retire"
			}
			r, err := retire(ctx, args[0], events...)
			if err != nil {
				return err
			}
			from := strings.Join(r.Events, ", ")
			if from == "" {
				from = "nothing: it has no subscription"
			}
			c.result(struct {
				Listener   string   `json:"listener"`
				Events     []string `json:"events"`
				Incomplete int      `json:"incomplete"`
				DryRun     bool     `json:"dryRun"`
			}{r.Listener, append([]string{}, r.Events...), r.Incomplete, dryRun}, "%s %s from %s.", verb, r.Listener, from)
			if r.Incomplete > 0 {
				c.hint("It is still owed %s. Run a build that has it, or discard them.", spell.Count(r.Incomplete, "publication"))
			}
			return nil
		}),
	}
	command.Flags().Var(many{&events}, "event", "only from this `module.Name`; may be repeated")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "say what would end, and change nothing")
	complete(command, "event", c.eventNames)
	return command
}
