package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
)

const (
	patience = time.Minute
	// asCommand makes the test binary the command itself, for tests that need a process.
	asCommand = "MODULITH_TEST_AS_COMMAND"
	dead      = `state = 'dead', hold = 'error', attempts = 1, last_error = 'boom'`
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	pgtest.Main(m)
}

// An operator types commands, with DATABASE_URL set to url.
type operator struct {
	t           testing.TB
	url, schema string
}

type outcome struct {
	code           int
	stdout, stderr string
}

// seeded returns an operator, and the schema in which the test writes its own rows.
func seeded(t *testing.T) (operator, *tables.Tables) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	return operator{t, pgtest.URL(t), s.Schema}, s
}

func (o operator) getenv(name string) string { return map[string]string{"DATABASE_URL": o.url}[name] }

func (o operator) run(args ...string) outcome {
	var stdout, stderr strings.Builder
	if o.schema != "" {
		args = append([]string{args[0], "--schema", o.schema}, args[1:]...)
	}
	code := run(context.WithoutCancel(o.t.Context()), args, o.getenv, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// ok returns the stdout of a command that must succeed.
func (o operator) ok(args ...string) string {
	o.t.Helper()
	got := o.run(args...)
	require.Zero(o.t, got.code, "modulith %q: %s", args, got.stderr)
	return got.stdout
}

// objects returns what a command prints with --json.
func (o operator) objects(args ...string) (all []map[string]any) {
	o.t.Helper()
	for line := range strings.Lines(o.ok(append(args, "--json")...)) {
		var object map[string]any
		require.NoError(o.t, json.Unmarshal([]byte(line), &object), line)
		all = append(all, object)
	}
	return all
}
