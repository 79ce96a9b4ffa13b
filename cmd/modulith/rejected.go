package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/registry"
)

func (c *cli) rejected() *cobra.Command {
	var consumer string
	command := &cobra.Command{Use: "rejected", Short: "List the records that an inbox could not read", Args: cobra.NoArgs}
	command.Flags().Var(name{once{&consumer}}, "consumer", "only this consumer's, as `module.topic`")
	t := table[inbox.Rejection]{
		header: []string{"ID", "CONSUMER", "KEY", "REJECTED", "REASON"},
		cells: func(r inbox.Rejection) []string {
			return []string{id(r.ID), r.Consumer, clip(r.Key, keyWidth), moment(r.RejectedAt), clip(r.Reason, textWidth)}
		},
		object: rejectionObject,
	}
	var after int64
	list := listing(c, command, t, func(ctx context.Context, _ registry.Filter, page registry.Page) ([]inbox.Rejection, string, error) {
		rows, err := c.rejections().List(ctx, inbox.Filter{Consumer: consumer, After: after}, page.Limit)
		if len(rows) == 0 { // here, only an empty page is the last
			return nil, "", err
		}
		after = rows[len(rows)-1].ID
		return rows, id(after), err
	})
	command.RunE = c.connected(func(ctx context.Context, _ []string) error {
		_, err := list(ctx, registry.Filter{})
		return err
	})
	command.AddCommand(c.showRejected(), c.dismiss())
	return command
}

func (c *cli) rejections() *inbox.Rejected { return inbox.NewRejected(c.db, c.schema) }

func rejectionObject(r inbox.Rejection) any {
	return struct {
		ID       int64     `json:"id"`
		Consumer string    `json:"consumer"`
		Topic    string    `json:"topic"`
		EventID  uuid.UUID `json:"eventId,omitzero"`
		content
		Headers    map[string]string `json:"headers,omitempty"`
		Reason     string            `json:"reason"`
		RejectedAt time.Time         `json:"rejectedAt"`
	}{r.ID, r.Consumer, r.Topic, r.EventID, contentOf(r.Key, r.Payload), r.Headers, r.Reason, r.RejectedAt}
}

func (c *cli) showRejected() *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a rejected record whole", Args: one("the record's id"),
		RunE: c.connected(func(ctx context.Context, args []string) error {
			n, err := registry.ParseID(args[0])
			if err != nil {
				return err
			}
			rows, err := c.rejections().List(ctx, inbox.Filter{IDs: []int64{n}}, 1)
			if err != nil {
				return err
			} else if len(rows) == 0 {
				return fmt.Errorf("rejected record %d: %w", n, registry.ErrNotFound)
			}
			r := rows[0]
			if c.json {
				c.object(rejectionObject(r))
				return nil
			}
			c.fields([][]string{{"Record", id(r.ID)}, {"Consumer", r.Consumer}, {"Key", r.Key}, {"Rejected", moment(r.RejectedAt)}})
			c.section("Reason", r.Reason)
			c.section("Headers", pairs(r.Headers))
			c.payload(r.Payload)
			return nil
		}),
	}
}

func (c *cli) dismiss() *cobra.Command {
	var filter inbox.Filter
	command := &cobra.Command{Use: "dismiss [ID...]", Short: "Delete rejected records for good"}
	command.Flags().Var(name{once{&filter.Consumer}}, "consumer", "only this consumer's, as `module.topic`")
	b := c.bulk(command, "Dismissed", "rejected record")
	command.RunE = c.connected(func(ctx context.Context, args []string) error {
		if len(args) == 0 && filter.Consumer == "" {
			return usageError{errors.New("an empty filter would match everything; give ids or --consumer")}
		}
		for _, arg := range args {
			n, err := registry.ParseID(arg)
			if err != nil {
				return err
			}
			filter.IDs = append(filter.IDs, n)
		}
		_, err := b.run(func(...registry.Option) (int, error) {
			if b.dryRun {
				return c.rejections().Count(ctx, filter)
			}
			return c.rejections().Dismiss(ctx, filter)
		})
		return err
	})
	return command
}
