//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/postgres"
)

// newestPostgres is the newest major release.
const newestPostgres = "18"

func TestNewestPostgreSQL(t *testing.T) {
	t.Parallel()
	const spec = "postgresql=" + newestPostgres
	installed := cached(t, "postgresql", spec, func(dir string) {
		run(t, "", "micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge", spec)
	})
	if os.Geteuid() == 0 { // the server then runs as another user, who can't enter root's cache
		copied := publicDir(t)
		run(t, "", "cp", "-R", installed+"/.", copied)
		installed = copied
	}
	server := startPostgres(t, postgres.Options{BinDir: filepath.Join(installed, "bin")})
	require.Regexp(t, "^"+newestPostgres+`\.`, value[string](t, open(t, server), "SHOW server_version"))

	t.Log(run(t, "", "env", "DATABASE_URL="+server.URL, "go", "test", "-C", "..", "-count=1", "-p=1",
		"./internal/acceptance", "./internal/store", "./registry", "./archive", "./externalize/debezium"))
}

// publicDir returns a temporary folder that every user can read.
func publicDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "modulith-interop-"))(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}
