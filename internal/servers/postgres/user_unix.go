//go:build unix

package postgres

import (
	"os"
	"syscall"
)

// unprivileged says how to run the server's programs: in a process group of
// their own, so that the janitor outlives Ctrl-C, and never as root, which
// PostgreSQL refuses. Root hands the given files to the user "nobody".
func unprivileged(files ...string) (*syscall.SysProcAttr, error) {
	const nobody = 65534
	attr := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return attr, nil
	}
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	for _, file := range files {
		if err := os.Chown(file, nobody, nobody); err != nil {
			return nil, err
		}
	}
	return attr, nil
}
