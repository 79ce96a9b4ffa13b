package modulithtest_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modulithtest"
	"github.com/modulith/modulith/registry"
)

// scenario runs one of this package's tests in a process of its own.
func scenario(t *testing.T, env ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestAnUnpaidInvoiceGetsAReminder$")
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS")
}

func TestNothingIsLeftInTheDatabaseOfDatabaseURL(t *testing.T) {
	t.Parallel()
	server, err := postgres.Start(t.Context(), postgres.Options{Private: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Stop()) }()
	scenario(t, "DATABASE_URL="+server.URL)

	db := server.Open(postgres.Pgx)
	defer db.Close()
	var schemas []string
	require.NoError(t, db.NewRaw(`SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1`).Scan(t.Context(), &schemas))
	require.Equal(t, []string{"information_schema", "public"}, schemas)
}

func TestATemporaryServerEndsWithTheTestsWithoutATestMain(t *testing.T) {
	t.Parallel()
	tmp, err := os.MkdirTemp("", "kit")
	require.NoError(t, err)
	defer os.RemoveAll(tmp)
	require.NoError(t, os.Chmod(tmp, 0o777)) // the server may run as another user
	scenario(t, "DATABASE_URL=", "TMPDIR="+tmp)

	require.Eventually(t, func() bool { // the folder goes once the server has stopped
		left, _ := filepath.Glob(filepath.Join(tmp, "*"))
		return len(left) == 0
	}, time.Minute, 10*time.Millisecond)
}

// It is not parallel, so that the second test follows the first on its connections.
func TestNothingOfOneTestReachesTheNext(t *testing.T) {
	var schema string
	var leftOpen bun.Tx
	require.Empty(t, run(t, func(t testing.TB) {
		app := steps(t, listening(listener.On("old", func(_ context.Context, e Step) error {
			return []error{nil, errRefused}[e.N]
		})))
		app.Publish(Step{"k", 0}, Step{"k", 1})
		app.WaitAllowingFailures()
		require.NoError(t, app.DB.QueryRow(`SELECT current_schema()`).Scan(&schema))
		var err error
		leftOpen, err = app.DB.Begin()
		require.NoError(t, err)
		_, err = app.DB.Exec(`CREATE TABLE left_by_a_test (n int); CREATE TEMP TABLE left_by_a_test (n int); SELECT pg_advisory_lock(hashtext(current_schema()))`)
		require.NoError(t, err)
		require.NoError(t, app.Bus.Module("m").Publish(t.Context(), leftOpen, Step{"late", 0}))
	}))

	app := steps(t, listening(listener.On("new", func(context.Context, Step) error { return errRefused })))
	require.Error(t, leftOpen.Commit())
	var sameSchema bool
	var traces int
	require.NoError(t, app.DB.QueryRow(`SELECT current_schema() = ?,
		(SELECT count(*) FROM pg_class WHERE relname = 'left_by_a_test') +
		(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = hashtext(current_schema())::oid)`, schema).Scan(&sameSchema, &traces))
	require.True(t, sameSchema)
	require.Zero(t, traces)

	app.Publish(Step{"k", 2})
	require.Equal(t, []Step{{"k", 2}}, modulithtest.Published[Step](app))
	stuck := app.Stuck()
	require.Len(t, stuck, 1)
	require.Equal(t, "m.new", stuck[0].Listener)
	require.LessOrEqual(t, stuck[0].ID, int64(2), "ids begin again")
	completed, err := app.Bus.Archive().Count(t.Context(), registry.Filter{})
	require.NoError(t, err)
	require.Zero(t, completed)
}
