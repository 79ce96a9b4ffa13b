package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

const (
	pageRows     = 100_000 // each list lowers it to its own limit
	defaultLimit = 100
	// These are the widths of a list's cells. "show" and --json have the whole text.
	keyWidth, textWidth = 40, 80
)

// A lister returns a page of rows, and where the next one begins, as the registry's lists do.
type lister[T any] func(context.Context, registry.Filter, registry.Page) (rows []T, next string, err error)

// listing gives a command --limit, and returns the work that prints its rows, holding one page at a time.
func listing[T any](c *cli, command *cobra.Command, t table[T], list lister[T]) filteredAction {
	limit := command.Flags().Int("limit", 0, "print at most `N` rows, or all if 0 (default 100, or all with --json)")
	return func(ctx context.Context, filter registry.Filter) (printed int, err error) {
		if *limit < 0 {
			return 0, usageError{errors.New("--limit can't be negative; 0 prints every row")}
		} else if !command.Flags().Changed("limit") && !c.json {
			*limit = defaultLimit
		}
		for page := (registry.Page{Limit: pageRows}); c.writeErr == nil; {
			if *limit > 0 {
				page.Limit = min(pageRows-1, *limit-printed) + 1 // one more tells whether any is left out
			}
			var rows []T
			if rows, page.After, err = list(ctx, filter, page); err != nil {
				return printed, err
			}
			if *limit > 0 && len(rows) > *limit-printed {
				t.print(&c.output, rows[:*limit-printed])
				c.note("There are more than these %s. Narrow the filter, or pass --limit 0 for all.", spell.Number(*limit))
				return *limit, nil
			}
			t.print(&c.output, rows)
			if printed += len(rows); page.After == "" { // an empty page is not the end
				break
			}
		}
		if printed == 0 {
			c.hint("None.")
		}
		return printed, nil
	}
}

func (c *cli) list() *cobra.Command {
	// The registry and the archive are made once the flags are read, so these take them late.
	list := c.publications("list", "List incomplete publications, or completed, discarded or delayed ones",
		func() lister[registry.Publication] { return c.registry.List },
		[]string{"STATE", "ATTEMPTS", "LAST ERROR"},
		func(p registry.Publication) []string {
			return []string{string(p.State), spell.Number(p.Attempts), clip(p.LastError, textWidth)}
		})
	list.Example = "  modulith list --listener mail.send --state dead\n  modulith list completed --key 42 --newest-first"
	list.AddCommand(
		c.publications("completed", "List completed publications",
			func() lister[registry.Publication] { return c.archive.List },
			[]string{"COMPLETED"},
			func(p registry.Publication) []string { return []string{moment(p.CompletedAt)} }, "state"),
		c.publications("discarded", "List discarded publications, with who gave them up and why",
			func() lister[registry.Publication] { return c.registry.Discarded },
			[]string{"DISCARDED", "BY", "REASON"},
			func(p registry.Publication) []string {
				return []string{moment(p.DiscardedAt), p.DiscardedBy, clip(p.Reason, textWidth)}
			}, "state"),
		c.delayed())
	return list
}

func (c *cli) publications(use, short string, source func() lister[registry.Publication],
	header []string, cells func(registry.Publication) []string, except ...string,
) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	newestFirst := command.Flags().Bool("newest-first", false, "begin with the latest")
	t := table[registry.Publication]{
		header: append([]string{"ID", "LISTENER", "EVENT", "KEY", "PUBLISHED"}, header...),
		cells: func(p registry.Publication) []string {
			return append([]string{id(p.ID), p.Listener, p.Event, clip(p.Key, keyWidth), moment(p.PublishedAt)}, cells(p)...)
		},
		object: publicationObject,
	}
	return c.filtered(command, listing(c, command, t, func(ctx context.Context, f registry.Filter, page registry.Page) ([]registry.Publication, string, error) {
		page.NewestFirst = *newestFirst
		return source()(ctx, f, page)
	}), except...)
}

func (c *cli) delayed() *cobra.Command {
	command := &cobra.Command{Use: "delayed", Short: "List the events that are not due yet, the soonest first", Args: cobra.NoArgs}
	t := table[registry.DelayedEvent]{
		header: []string{"DUE", "EVENT", "KEY", "EVENT ID", "ONLY FOR"},
		cells: func(e registry.DelayedEvent) []string {
			return []string{moment(e.DueAt), e.Event, clip(e.Key, keyWidth), e.EventID.String(), e.Listener}
		},
		object: func(e registry.DelayedEvent) any {
			return struct {
				EventID uuid.UUID `json:"eventId"`
				Event   string    `json:"event"`
				Version int       `json:"version"`
				content
				Size     int       `json:"size"`
				DueAt    time.Time `json:"dueAt"`
				Listener string    `json:"listener,omitempty"`
			}{e.EventID, e.Event, e.Version, contentOf(e.Key, nil), e.Size, e.DueAt, e.Listener}
		},
	}
	return c.filtered(command, listing(c, command, t, func(ctx context.Context, f registry.Filter, page registry.Page) ([]registry.DelayedEvent, string, error) {
		return c.registry.Delayed(ctx, f, page)
	}), "listener", "id", "state", "older-than")
}

func (c *cli) blocked() *cobra.Command {
	command := &cobra.Command{
		Use: "blocked", Short: "List the held keys, each with its error and how many wait behind it", Args: cobra.NoArgs,
		Long: "List the held keys. ID is the publication that holds the key, and the filters apply to that one.",
	}
	t := table[registry.BlockedKey]{
		header: []string{"ID", "LISTENER", "KEY", "WAITING", "STATE", "PUBLISHED", "ERROR"},
		cells: func(k registry.BlockedKey) []string {
			p := k.Head
			return []string{id(p.ID), p.Listener, clip(p.Key, keyWidth), spell.Number(k.Waiting), string(p.State), moment(p.PublishedAt), clip(p.LastError, textWidth)}
		},
		object: func(k registry.BlockedKey) any {
			return struct {
				publication
				Waiting int `json:"waiting"`
			}{publicationOf(k.Head), k.Waiting}
		},
	}
	list := listing(c, command, t, func(ctx context.Context, f registry.Filter, page registry.Page) ([]registry.BlockedKey, string, error) {
		return c.registry.Blocked(ctx, f, page)
	})
	return c.filtered(command, func(ctx context.Context, filter registry.Filter) (int, error) {
		n, err := list(ctx, filter)
		if n > 0 && err == nil {
			c.hint("\nNext: modulith show ID, then resubmit ID or discard ID --reason \"...\"")
		}
		return n, err
	})
}

func id(n int64) string { return strconv.FormatInt(n, 10) }
