package postgres

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"

	embedded "github.com/fergusstrange/embedded-postgres"
)

// oldestMajor is the oldest PostgreSQL that the bus starts on.
const oldestMajor = 15

const downloadVersion = embedded.V17

// binaries returns the folder of the server's programs: the chosen one, a
// usable installed one, or one that it downloads into the user's cache.
func (c *cluster) binaries(ctx context.Context, chosen string) (string, error) {
	if chosen != "" {
		return filepath.Abs(chosen)
	}
	for _, dir := range installed() {
		if c.usable(ctx, dir) {
			return dir, nil
		}
	}
	return downloaded()
}

// usable reports whether the server in dir is new enough, and whether the
// cluster's user can run it: "nobody" can't reach one in root's home.
func (c *cluster) usable(ctx context.Context, dir string) bool {
	ask := c.command(ctx, filepath.Join(dir, "postgres"), "--version")
	ask.Dir = dir // the cluster's folder is not handed over yet
	version, err := ask.Output()
	if err != nil {
		return false
	}
	var major int
	_, err = fmt.Sscanf(string(version), "postgres (PostgreSQL) %d", &major)
	return err == nil && major >= oldestMajor
}

// installed looks on the PATH, then where Debian, Red Hat and Homebrew keep
// the server, newest first.
func installed() (dirs []string) {
	var candidates []string
	for _, pattern := range []string{
		"/usr/local/opt/postgresql*/bin/postgres",
		"/opt/homebrew/opt/postgresql*/bin/postgres",
		"/usr/pgsql-??/bin/postgres",
		"/usr/lib/postgresql/??/bin/postgres",
	} {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		candidates = append(candidates, matches...)
	}
	if onPath, err := exec.LookPath("postgres"); err == nil {
		candidates = append(candidates, onPath)
	}
	for _, candidate := range slices.Backward(candidates) {
		if program, err := filepath.EvalSymlinks(candidate); err == nil && holdsServer(filepath.Dir(program)) {
			dirs = append(dirs, filepath.Dir(program))
		}
	}
	return dirs
}

// downloaded returns the folder of a downloaded server's programs.
func downloaded() (bin string, err error) {
	cache, err := cacheDir()
	if err == nil {
		bin, err = cached(cache, fmt.Sprintf("postgres-%s-%s-%s", downloadVersion, runtime.GOOS, runtime.GOARCH), download)
	}
	if err != nil {
		return "", fmt.Errorf("PostgreSQL %d or newer is not installed, and its download failed: %w", oldestMajor, err)
	}
	return bin, nil
}

// download has embedded-postgres fetch and unpack PostgreSQL in scratch.
//
// That library can't only download, and its own server fails as root and
// outlives a killed parent. An unknown encoding stops it just after unpacking.
func download(scratch string) (root string, err error) {
	root, next := filepath.Join(scratch, "server"), filepath.Join(scratch, "runtime")
	fetcher := embedded.NewDatabase(embedded.DefaultConfig().
		Version(downloadVersion).
		Port(0).
		CachePath(scratch).
		BinariesPath(root).
		RuntimePath(next).
		Encoding("unpack-only").
		Logger(io.Discard))
	err = fetcher.Start()
	removeLog(fetcher)
	if _, missing := os.Stat(next); missing != nil { // it makes that folder only once all is unpacked
		return "", err
	}
	return root, nil
}

// removeLog deletes the file that the library leaves in the system's temporary
// folder at each start. It offers no way to place that file, or to learn its name.
func removeLog(fetcher *embedded.EmbeddedPostgres) {
	field := reflect.ValueOf(fetcher)
	for _, name := range []string{"syncedLogger", "file"} {
		if field = reflect.Indirect(field); field.Kind() != reflect.Struct {
			return
		}
		field = field.FieldByName(name)
	}
	if field.IsValid() && field.Type() == reflect.TypeFor[*os.File]() && !field.IsNil() {
		log := (*os.File)(field.UnsafePointer())
		_, _ = log.Close(), os.Remove(log.Name()) // a leftover is no reason to fail
	}
}

func holdsServer(dir string) bool {
	for _, program := range []string{"initdb", "pg_ctl", "postgres"} {
		if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
			return false
		}
	}
	return true
}
