package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

func (c *cli) show() *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a publication whole: payload, metadata, attempts and last error", Args: one("a publication's id, or an event's UUID"),
		Long: "Show a publication in any state. Given an event's UUID, show what became of it for each listener.",
		RunE: c.connected(func(ctx context.Context, args []string) error {
			if eventID, err := uuid.Parse(strings.TrimSpace(args[0])); err == nil {
				outcomes, err := c.registry.Outcomes(ctx, eventID)
				outcomesTable().print(&c.output, outcomes)
				return err
			}
			n, err := registry.ParseID(args[0])
			if err != nil {
				return err
			}
			p, err := c.registry.Get(ctx, n)
			if err == nil {
				c.describe(p)
			}
			return err
		}),
	}
}

func outcomesTable() table[registry.Publication] {
	return table[registry.Publication]{
		header: []string{"ID", "LISTENER", "STATE", "ATTEMPTS", "LAST ERROR"},
		cells: func(p registry.Publication) []string {
			return []string{id(p.ID), p.Listener, string(p.State), spell.Number(p.Attempts), clip(p.LastError, textWidth)}
		},
		object: publicationObject,
	}
}

func (c *cli) describe(p registry.Publication) {
	if c.json {
		c.object(publicationOf(p))
		return
	}
	c.fields([][]string{
		{"Publication", id(p.ID)},
		{"State", string(p.State) + outlook(p)},
		{"Listener", p.Listener},
		{"Event", fmt.Sprintf("%s, version %d", p.Event, p.Version)},
		{"Event id", p.EventID.String()},
		{"Key", p.Key},
		{"Published", moment(p.PublishedAt)},
		{"Failed attempts", spell.Number(p.Attempts)},
		{"First failed", moment(p.FirstFailedAt)},
		{"Last failed", moment(p.LastFailedAt)},
		{"Due", moment(p.DueAt)},
		{"Completed", moment(p.CompletedAt)},
		{"Discarded", moment(p.DiscardedAt)},
		{"Discarded by", p.DiscardedBy},
		{"Reason", p.Reason},
	})
	c.section("Last error", p.LastError)
	c.section("Metadata", pairs(p.Metadata))
	c.payload(p.Payload)
}

// outlook says what a publication that is set aside waits for.
func outlook(p registry.Publication) string {
	switch p.State {
	case registry.Dead:
		return " (waits for a person to resubmit or discard it)"
	case registry.Failed:
		return " (waits for resubmission)"
	}
	return map[string]string{
		"error":    " (will be tried again)",
		"asked":    " (its handler asked to wait)",
		"unknown":  " (waits for a build that can read it)",
		"handover": " (its key is moving to another instance)",
	}[p.Hold]
}

// fields prints the labels that have a value.
func (o *output) fields(all [][]string) {
	o.columns(slices.DeleteFunc(all, func(field []string) bool { return field[1] == "" }))
}

// section indents its text, so that no stored line can pass for one of the command's own.
func (o *output) section(title, text string) {
	if text != "" {
		o.print("\n" + title + "\n  " + strings.ReplaceAll(escapeLines(text), "\n", "\n  ") + "\n")
	}
}

func (o *output) payload(payload []byte) {
	text := string(payload)
	if !utf8.Valid(payload) {
		text = hex.Dump(payload)
	}
	o.section("Payload, "+spell.Count(len(payload), "byte"), text)
}

func pairs(m map[string]string) string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(m)) {
		b.WriteString(escape(key+": "+m[key]) + "\n")
	}
	return b.String()
}
