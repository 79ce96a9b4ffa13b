//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/postgres"
)

func TestNewestPostgreSQL(t *testing.T) {
	t.Parallel()
	// Only the packages are cached. An installation can't move, and under root it runs as a user who can't enter the cache.
	installed := filepath.Join(publicDir(t), "postgresql")
	run(t, "", "micromamba", "create", "--yes", "--quiet", "--root-prefix", cacheDir(t, "conda"), "--prefix", installed,
		"--override-channels", "--channel", "conda-forge", "postgresql")
	server := startPostgres(t, postgres.Options{BinDir: filepath.Join(installed, "bin"), Settings: map[string]string{"max_connections": "600"}})
	version := value[int](t, open(t, server), "SHOW server_version_num")
	require.GreaterOrEqual(t, version, 180000)

	t.Logf("on version %d:\n%s", version, run(t, "", "env", "DATABASE_URL="+server.URL, "go", "test", "-C", "..", "-count=1", "-p=1",
		"./internal/acceptance", "./internal/store", "./registry", "./archive", "./inbox", "./externalize/debezium"))
}

// publicDir returns a temporary folder that every user can read.
func publicDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "modulith-interop-"))(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}
