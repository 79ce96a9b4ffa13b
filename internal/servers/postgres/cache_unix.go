//go:build unix

package postgres

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// cacheDir returns where this user's download is kept. Root's server runs as
// "nobody", who can't enter root's home, so root uses the system's cache.
func cacheDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/cache/modulith", nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "modulith"), err
}

// cached returns the folder of programs of the server in cache/name. If there is none, it has
// unpack make one, somewhere in a scratch folder. Of the processes that ask at once,
// one unpacks and the others wait. A server appears whole or not at all.
func cached(cache, name string, unpack func(scratch string) (root string, err error)) (string, error) {
	if err := makeOwnDir(cache); err != nil {
		return "", err
	}
	lock, err := os.OpenFile(filepath.Join(cache, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close() // which unlocks it, as the end of the process does
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	root, scratch := filepath.Join(cache, name), filepath.Join(cache, "scratch")
	bin := filepath.Join(root, "bin")
	if holdsServer(bin) {
		return bin, nil
	}
	for _, leftover := range []string{root, scratch} {
		if err := os.RemoveAll(leftover); err != nil {
			return "", err
		}
	}
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	unpacked, err := unpack(scratch)
	if err != nil {
		return "", err
	}
	if err := filepath.WalkDir(unpacked, shareReadOnly); err != nil {
		return "", err
	}
	return bin, os.Rename(unpacked, root)
}

// makeOwnDir makes a folder that all can enter. It refuses one in which another user could have put programs.
func makeOwnDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s is a link, or another user can write to it; delete it", dir)
	}
	return os.Chmod(dir, 0o755)
}

// shareReadOnly lets all read a file and only its owner change it, whatever the umask and the archive say.
func shareReadOnly(path string, entry fs.DirEntry, err error) error {
	if err != nil || entry.Type() == fs.ModeSymlink {
		return err
	}
	return os.Chmod(path, 0o755)
}
