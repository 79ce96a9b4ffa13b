//go:build unix

package postgres

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const nobody = 65534

// unprivileged says how to run the server's programs: in a process group of
// their own, so that the janitor outlives Ctrl-C, and never as root, which
// PostgreSQL refuses.
func unprivileged() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

// handOver gives dir and all in it to the user who runs the server. The folder
// itself goes last, so that user can't change the tree meanwhile.
func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var paths []string
	if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}); err != nil {
		return err
	}
	for _, path := range slices.Backward(paths) {
		if err := os.Lchown(path, nobody, nobody); err != nil {
			return err
		}
	}
	return nil
}
