//go:build unix

package postgres

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func private(t *testing.T, opts Options) *Server {
	t.Helper()
	opts.Private = true
	s, err := Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Stop()) })
	return s
}

func query(t *testing.T, s *Server, driver Driver, statement string) (result string) {
	t.Helper()
	db := s.Open(driver)
	defer db.Close()
	require.NoError(t, db.QueryRowContext(t.Context(), statement).Scan(&result))
	return result
}

func gone(dir, address string) bool {
	if conn, err := net.Dial("tcp", address); err == nil {
		conn.Close()
		return false
	}
	_, err := os.Stat(dir)
	return os.IsNotExist(err)
}

func TestATemporaryCluster(t *testing.T) {
	s := private(t, Options{Settings: map[string]string{"work_mem": "7MB"}})
	ctx := t.Context()

	t.Run("serves both drivers with its settings", func(t *testing.T) {
		assert.Equal(t, "7MB", query(t, s, Pgx, "SHOW work_mem"))
		assert.Equal(t, "127.0.0.1", query(t, s, Pgdriver, "SHOW listen_addresses"))
	})
	t.Run("refuses a wrong password", func(t *testing.T) {
		err := runOnce(ctx, strings.Replace(s.URL, s.cluster.password, "wrong", 1), "SELECT 1")
		assert.ErrorContains(t, err, "password authentication failed")
	})
	t.Run("keeps commits through a restart and a crash", func(t *testing.T) {
		require.NoError(t, runOnce(ctx, s.URL, "CREATE TABLE kept AS SELECT 1; CREATE UNLOGGED TABLE lost AS SELECT 1"))
		const counts = "SELECT (SELECT count(*) FROM kept) || ' ' || (SELECT count(*) FROM lost)"
		require.NoError(t, s.Restart(ctx))
		assert.Equal(t, "1 1", query(t, s, Pgx, counts))
		require.NoError(t, s.Crash(ctx))
		assert.Equal(t, "1 0", query(t, s, Pgx, counts), "only crash recovery empties an unlogged table")
	})
	t.Run("named by DATABASE_URL loses only throwaway schemas", func(t *testing.T) {
		t.Setenv("DATABASE_URL", s.URL)
		guest, err := Start(ctx, Options{})
		require.NoError(t, err)
		require.NoError(t, runOnce(ctx, s.URL, "CREATE SCHEMA mine; CREATE SCHEMA "+guest.Schema()))
		require.ErrorIs(t, guest.Crash(ctx), ErrNotPrivate)
		require.Error(t, guest.DropSchema(ctx, "mine"))
		require.NoError(t, guest.Stop())
		assert.Equal(t, "mine", query(t, s, Pgx, "SELECT string_agg(nspname, ' ') FROM pg_namespace WHERE nspname ~ '^(mine|tmp_)'"))
	})
	t.Run("leaves nothing after Stop", func(t *testing.T) {
		require.NoError(t, s.Stop())
		assert.True(t, gone(s.cluster.dir, s.cluster.port.Address()))
	})
}

func TestAnInstalledServerIsUsedOnlyIfItRunsAndIsNewEnough(t *testing.T) {
	dir, err := os.MkdirTemp("", "modulith-installed-") // the parent of t.TempDir is closed to "nobody"
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	for _, program := range []string{"initdb", "pg_ctl", "postgres"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), nil, 0o700))
	}
	require.NoError(t, handOver(dir))
	t.Setenv("PATH", dir)
	require.Equal(t, filepath.Base(dir), filepath.Base(installed()[0]), "the PATH comes first")

	c := &cluster{attr: unprivileged()}
	for script, want := range map[string]bool{
		"echo 'postgres (PostgreSQL) 14.19 (Ubuntu 14.19-0ubuntu0.22.04.1)'": false,
		"echo 'postgres (PostgreSQL) 15.0'":                                  true,
		"echo 'postgres (PostgreSQL) 19beta1'":                               true,
		"exit 127":                                                           false,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "postgres"), []byte("#!/bin/sh\n"+script), 0o700))
		assert.Equal(t, want, c.usable(t.Context(), dir), script)
	}
}

func TestABadSettingIsReportedInTheServersWords(t *testing.T) {
	t.Parallel()
	_, err := Start(t.Context(), Options{Private: true, Settings: map[string]string{"no_such_setting": "1"}})
	assert.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
}

func TestAKilledParentLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	if os.Getenv("BE_THE_PARENT") != "" {
		s := private(t, Options{})
		fmt.Println(s.cluster.port.Address(), s.cluster.dir)
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "BE_THE_PARENT=1")
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	address, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	require.False(t, gone(dir, address), line)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())

	assert.Eventually(t, func() bool { return gone(dir, address) }, 2*time.Minute, 20*time.Millisecond)
}
