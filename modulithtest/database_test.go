package modulithtest_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/postgres"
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
