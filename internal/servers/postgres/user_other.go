//go:build !unix

package postgres

import (
	"errors"
	"syscall"
)

func unprivileged() *syscall.SysProcAttr { return nil }

func handOver(string) error {
	return errors.New("a temporary cluster needs Linux, macOS or another Unix")
}
