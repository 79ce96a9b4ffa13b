package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/registry"
)

// An unset shell variable must not widen a filter.
var errEmptyValue = errors.New("it is empty; give a value, or leave the flag out")

// once is a flag with one value. A second one would silently replace the first.
type once struct{ value *string }

func (once) String() string { return "" }
func (once) Type() string   { return "string" }

func (o once) Set(typed string) error {
	if typed == "" {
		return errEmptyValue
	} else if *o.value != "" && *o.value != typed { // completion parses the flags twice
		return errors.New("it is given twice, and takes one value")
	}
	*o.value = typed
	return nil
}

// name is a flag with one value, in which spaces mean nothing.
type name struct{ once }

func (n name) Set(typed string) error { return n.once.Set(strings.TrimSpace(typed)) }

// many is a flag that may be repeated.
type many struct{ values *[]string }

func (many) String() string { return "" }
func (many) Type() string   { return "strings" }

func (m many) Set(typed string) error {
	if strings.TrimSpace(strings.ReplaceAll(typed, ",", "")) == "" {
		return errEmptyValue
	}
	*m.values = append(*m.values, typed)
	return nil
}

// one demands a single argument, and says what it is.
func one(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument: %s", command.Name(), what)
		}
		return nil
	}
}

// A filteredAction is work on the rows that a filter selects. It returns how many there were.
type filteredAction func(ctx context.Context, filter registry.Filter) (int, error)

// filtered gives a command the shared filters, except the named ones, and its work. Its arguments are more ids.
func (c *cli) filtered(command *cobra.Command, do filteredAction, except ...string) *cobra.Command {
	var text registry.FilterText
	flags := command.Flags()
	flags.Var(name{once{&text.Listener}}, "listener", "only this listener's, as `module.name`")
	flags.Var(name{once{&text.Event}}, "event", "only events of this `module.Name`")
	flags.Var(once{&text.Key}, "key", "only this `key`, byte for byte")
	flags.Var(name{once{&text.EventID}}, "event-id", "only the event with this `UUID`")
	flags.Var(many{&text.IDs}, "id", "only the publications with these `ids`, set apart by commas")
	flags.Var(many{&text.States}, "state", "only in these `states`: pending, failed, dead")
	flags.Var(name{once{&text.OlderThan}}, "older-than", "only if published before this `age` or date: 90m, 7d, 2026-03-01 (UTC)")
	for _, flag := range except {
		flags.Lookup(flag).Hidden = true // the registry says why it refuses them
	}
	complete(command, "listener", c.listenerNames)
	complete(command, "event", c.eventNames)
	complete(command, "state", cobra.FixedCompletions(
		[]string{string(registry.Pending), string(registry.Failed), string(registry.Dead)}, cobra.ShellCompDirectiveNoFileComp))

	command.RunE = c.connected(func(ctx context.Context, ids []string) error {
		for _, id := range ids {
			if err := (many{&text.IDs}).Set(id); err != nil {
				return usageError{errors.New("an id is empty")}
			}
		}
		for _, ended := range []registry.State{registry.Completed, registry.Discarded} {
			if strings.Contains(strings.ToLower(strings.Join(text.States, " ")), string(ended)) {
				return usageError{fmt.Errorf(`--state selects among incomplete publications; "modulith list %s" shows the %[1]s ones`, ended)}
			}
		}
		filter, err := registry.ParseFilter(text)
		if err != nil {
			return err
		}
		if n, err := do(ctx, filter); err != nil || n > 0 || filter.Event == "" {
			return err
		}
		return c.checkEvent(ctx, filter.Event)
	})
	return command
}

// checkEvent explains an empty result by a mistyped event. It can't come first, because rows outlive subscriptions.
func (c *cli) checkEvent(ctx context.Context, event string) error {
	known, near, err := c.registry.NearEvents(ctx, event)
	if err != nil || known {
		return err
	} else if len(near) == 0 {
		return usageError{fmt.Errorf("no listener is subscribed to an event called %q", event)}
	}
	return usageError{fmt.Errorf("no listener is subscribed to an event called %q; did you mean one of %q?", event, near)}
}

func complete(command *cobra.Command, flag string, with cobra.CompletionFunc) {
	_ = command.RegisterFlagCompletionFunc(flag, with) // it fails only for a flag that doesn't exist
}

func (c *cli) listenerNames(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return c.names(command.Context(), func(s registry.ListenerStats) []string { return []string{s.Listener} })
}

func (c *cli) eventNames(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return c.names(command.Context(), func(s registry.ListenerStats) []string { return s.Events })
}

// names offers nothing, and says nothing, if the database doesn't answer soon.
func (c *cli) names(ctx context.Context, of func(registry.ListenerStats) []string) (names []string, _ cobra.ShellCompDirective) {
	if c.open() == nil {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		stats, _ := c.registry.Stats(ctx)
		for _, s := range stats {
			names = append(names, of(s)...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return escape(name) != name }), cobra.ShellCompDirectiveNoFileComp
}
