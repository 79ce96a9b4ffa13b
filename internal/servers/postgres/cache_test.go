//go:build unix

package postgres

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// unpacker counts its calls, and leaves a server's files with modes that don't suit a cache.
type unpacker struct{ atomic.Int64 }

func (u *unpacker) unpack(scratch string) (string, error) {
	u.Add(1)
	bin := filepath.Join(scratch, "server", "bin")
	err := errors.Join(os.MkdirAll(bin, 0o700), os.Chmod(bin, 0o777))
	for _, program := range []string{"initdb", "pg_ctl", "postgres"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(bin, program), nil, 0o700))
	}
	return filepath.Dir(bin), err
}

func TestStartsAtOnceUnpackOneServerThatOthersCanOnlyRead(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "cache")
	var u unpacker
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() {
			bin, err := cached(cache, "v1", func(scratch string) (string, error) {
				lock, err := os.Open(filepath.Join(cache, "lock"))
				assert.NoError(t, err)
				defer lock.Close()
				assert.ErrorIs(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK, "the others wait")
				return u.unpack(scratch)
			})
			assert.NoError(t, err)
			assert.True(t, holdsServer(bin))
		})
	}
	starts.Wait()
	assert.EqualValues(t, 1, u.Load())
	assert.NoDirExists(t, filepath.Join(cache, "scratch"))
	for _, path := range []string{"", "v1", "v1/bin", "v1/bin/postgres"} {
		info, err := os.Stat(filepath.Join(cache, path))
		require.NoError(t, err)
		assert.EqualValues(t, 0o755, info.Mode().Perm(), path)
	}
}

func TestAFailedKilledOrDamagedUnpackingIsDoneAgain(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "cache")
	var u unpacker
	_, err := cached(cache, "v1", func(scratch string) (string, error) {
		root, _ := u.unpack(scratch)
		return root, errors.New("the disk is full")
	})
	require.ErrorContains(t, err, "the disk is full")

	require.NoError(t, os.MkdirAll(filepath.Join(cache, "scratch", "half"), 0o700))
	for want := range 2 {
		bin, err := cached(cache, "v1", u.unpack)
		require.NoError(t, err)
		require.EqualValues(t, want+2, u.Load())
		require.NoError(t, os.Remove(filepath.Join(bin, "initdb")))
	}
}

func TestACacheThatAnotherUserCouldFillIsRefused(t *testing.T) {
	spoilers := map[string]func(cache string) error{
		"open to all":       func(cache string) error { return os.Chmod(cache, 0o757) },
		"open to its group": func(cache string) error { return os.Chmod(cache, 0o775) },
		"a link": func(cache string) error {
			return errors.Join(os.Rename(cache, cache+"-moved"), os.Symlink(cache+"-moved", cache))
		},
	}
	if os.Geteuid() == 0 { // only root can give a folder away
		spoilers["another's"] = func(cache string) error { return os.Chown(cache, nobody, nobody) }
	}
	for name, spoil := range spoilers {
		cache := filepath.Join(t.TempDir(), "cache")
		_, err := cached(cache, "v1", new(unpacker).unpack)
		require.NoError(t, err)
		require.NoError(t, spoil(cache))
		_, err = cached(cache, "v1", new(unpacker).unpack)
		assert.ErrorContains(t, err, "delete it", name)
	}
}
