package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/boundaries"
	"github.com/modulith/modulith/console"
	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

func (c *cli) migrate() *cobra.Command {
	var onlyPrint bool
	command := &cobra.Command{
		Use: "migrate", Short: "Create the schema, or bring it up to date", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			script, err := registry.DDL(c.schema)
			switch {
			case err != nil:
				return usageError{err}
			case onlyPrint && c.json:
				c.object(map[string]string{"sql": script})
				return nil
			case onlyPrint:
				c.print(script)
				return nil
			}
			if err := c.open(); err != nil {
				return err
			}
			before := c.registry.Check(command.Context())
			if before == nil {
				c.result(map[string]bool{"migrated": false}, "The schema is up to date already.")
				return nil
			} else if !errors.Is(before, registry.ErrSchemaTooOld) {
				return before
			}
			if err = c.registry.Migrate(command.Context()); err == nil {
				c.result(map[string]bool{"migrated": true}, "Migrated the schema.")
			}
			return err
		},
	}
	command.Flags().BoolVar(&onlyPrint, "sql", false, "print the DDL of a new schema for your own migration tool; needs no database")
	return command
}

func (c *cli) console() *cobra.Command {
	var port uint16
	var readOnly bool
	command := &cobra.Command{
		Use: "console", Short: "Serve the web console on loopback until Ctrl-C", Args: cobra.NoArgs,
		RunE: c.connected(func(ctx context.Context, _ []string) error {
			return console.ServeLocal(ctx, c.db, console.Local{Schema: c.schema, Port: int(port), ReadOnly: readOnly}, func(address string) {
				c.result(map[string]string{"url": address}, "%s", address)
				c.hint("Open this address, and keep it to yourself: it is the password. Ctrl-C stops the console.")
			})
		}),
	}
	command.Flags().Uint16Var(&port, "port", 0, "the `port` on 127.0.0.1 (default any free one)")
	command.Flags().BoolVar(&readOnly, "read-only", false, "leave out resubmitting and discarding")
	return command
}

func (c *cli) verify() *cobra.Command {
	return &cobra.Command{
		Use: "verify DIR", Short: "Check the boundaries between the modules in a folder; needs no database", Args: one("the folder that holds the modules"),
		Long:              "Check the boundaries between modules, each of which is a direct subfolder of DIR. It exits with 1 if any is breached.",
		Example:           "  modulith verify ./app",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(command *cobra.Command, args []string) error {
			report, err := boundaries.Check(command.Context(), args[0])
			if err != nil {
				return err
			}
			size := spell.Count(len(report.Modules), "module") + " of " + spell.Count(report.Packages, "package")
			if c.json || len(report.Violations) == 0 {
				c.result(report, "No violations in %s.", size)
			} else {
				c.print(escapeLines(report.Err().Error()) + "\n")
			}
			if len(report.Modules) == 1 {
				c.note("The only module is %q, so there is no boundary to breach. If its subfolders are the modules, verify that folder.", report.Modules[0].Name)
			}
			if n := len(report.Violations); n > 0 {
				return failedCheck{fmt.Errorf("%s in %s", spell.Count(n, "violation"), size)}
			}
			return nil
		},
	}
}
