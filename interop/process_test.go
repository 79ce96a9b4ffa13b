//go:build interop

package interop

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/loopback"
)

const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait
	m.Run()
}

// tether becomes a program whose process group ends when its input closes,
// which the system does when the tests end, even by SIGKILL.
const tether = `exec 3<&0
(read -r _ <&3; kill -9 0) >/dev/null 2>&1 &
exec "$@" </dev/null`

// serve runs a server until the test ends, and waits until it listens on address.
func serve(t *testing.T, address string, command ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	server := exec.Command("/bin/sh", append([]string{"-c", tether, "tether"}, command...)...)
	server.Stdout, server.Stderr, server.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	alive, err := server.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = server.Wait() // the log says more than the exit status
		exited()
	}()
	t.Cleanup(func() {
		_ = alive.Close()
		<-running.Done()
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the log of %s ends:\n%s", address, output[max(0, len(output)-8000):])
		}
	})
	await(t, "the server listens", func() bool {
		require.NoError(t, running.Err(), "%s ended at its start", command[0])
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// run runs a program to its end, and returns its output.
func run(t *testing.T, input string, command ...string) string {
	t.Helper()
	var problems strings.Builder
	program := exec.CommandContext(t.Context(), command[0], command[1:]...)
	program.Stdin, program.Stderr = strings.NewReader(input), &problems
	output, err := program.Output()
	require.NoError(t, err, "%s\n%s%s", command[0], output, &problems)
	return string(output)
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func freeAddress(t *testing.T) string {
	port, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

// file writes a file that lasts as long as the test, and returns its path.
func file(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func cacheDir(t *testing.T, name string) string {
	return filepath.Join(must(os.UserCacheDir())(t), "modulith-interop", name)
}

// jars returns a folder whose subfolder "jars" holds the dependencies of a project in testdata.
func jars(t *testing.T, project string) string {
	pom := filepath.Join("testdata", project, "pom.xml")
	dir := cacheDir(t, fmt.Sprintf("%s-%.6x", project, sha256.Sum256(must(os.ReadFile(pom))(t))))
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); errors.Is(err, os.ErrNotExist) {
		require.NoError(t, os.RemoveAll(dir))
		run(t, "", "mvn", "--batch-mode", "--quiet", "--file", pom, "-DincludeScope=runtime", "-DoutputDirectory="+filepath.Join(dir, "jars"),
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
		require.NoError(t, os.WriteFile(complete, nil, 0o644))
	}
	return dir
}
