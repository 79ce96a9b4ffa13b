// Command modulith shows and mends the publications of an application. It
// needs only the database, not the application's code.
//
//	export DATABASE_URL=postgres://ops@db.example.com/shop
//	modulith status
//	modulith blocked
//	modulith show 42
//	modulith resubmit 42
//
// "modulith help" lists the rest, and docs/operations.md is the runbook.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/modulith/modulith/registry"
)

const (
	exitCheckFailed = 1
	exitUsage       = 2
	exitFailure     = 3
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, os.Args[1:], os.Getenv, os.Stdout, os.Stderr))
}

// cli is one run of the command.
type cli struct {
	output
	database
	began bool // cobra has accepted the command line
}

func run(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	c := &cli{output: output{stdout: stdout, stderr: stderr}, database: database{getenv: getenv}}
	defer c.close()
	root := c.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(io.Discard) // cobra would echo arguments, which may hold a password
	command, err := root.ExecuteContextC(ctx)
	if err = errors.Join(err, c.writeErr); err == nil {
		return 0
	} else if ctx.Err() != nil {
		c.note("modulith: interrupted")
		return exitInterrupted
	}
	c.note("modulith: %s", escapeLines(withoutPasswords(err.Error())))
	if !c.began {
		c.note("Run %q for usage.", command.CommandPath()+" --help")
		return exitUsage
	}
	return exitCode(err)
}

// A usageError is a mistake in what was typed, and a failedCheck is the verdict of a check that ran.
type (
	usageError  struct{ error }
	failedCheck struct{ error }
)

func exitCode(err error) int {
	_, failed := errors.AsType[failedCheck](err)
	_, mistyped := errors.AsType[usageError](err)
	_, unknown := errors.AsType[*registry.UnknownListenerError](err)
	refusals := []error{
		registry.ErrBadFilter, registry.ErrEmptyFilter, registry.ErrNoReason,
		registry.ErrNotFound, registry.ErrNotSubscribed, registry.ErrListenerRunning,
	}
	switch {
	case failed:
		return exitCheckFailed
	case mistyped || unknown || slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return exitUsage
	}
	return exitFailure
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "modulith",
		Short: "Show and mend the publications of an application",
		Long: `Show and mend the publications of an application. A publication is one event for one listener.

Exit codes: 0 done, 1 a check failed, 2 the request was refused, 3 the work failed, 130 interrupted.`,
		Example: `  modulith status         # which listener is behind
  modulith blocked        # which keys are held, and by what error
  modulith show 42        # the whole publication
  modulith resubmit 42    # try it again, or: modulith discard 42 --reason "..."`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun:  func(*cobra.Command, []string) { c.began = true },
		CompletionOptions: cobra.CompletionOptions{DefaultShellCompDirective: new(cobra.ShellCompDirectiveNoFileComp)},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(build.Main.Version, "(devel)")
	}
	flags := root.PersistentFlags()
	flags.Var(once{&c.url}, "database-url", "PostgreSQL's `URL` (default $DATABASE_URL, which keeps it out of ps)")
	flags.Var(once{&c.schema}, "schema", "the `name` of the schema (default modulith)")
	flags.BoolVar(&c.json, "json", false, "print one JSON object a line")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Look", c.status(), c.blocked(), c.list(), c.show(), c.rejected(), c.console())
	group("Mend", c.resubmit(), c.discard(), c.replay())
	group("Maintain", c.purge(), c.erase(), c.retire(), c.migrate(), c.verify())
	return root
}
