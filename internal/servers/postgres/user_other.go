//go:build !unix

package postgres

import (
	"errors"
	"syscall"
)

var errNoUnix = errors.New("a temporary cluster needs Linux, macOS or another Unix")

func unprivileged() *syscall.SysProcAttr { return nil }

func handOver(string) error { return errNoUnix }

func cacheDir() (string, error) { return "", errNoUnix }

func cached(string, string, func(string) (string, error)) (string, error) { return "", errNoUnix }
