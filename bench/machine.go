package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// describeMachine returns the table's notes on hardware and versions.
func describeMachine(ctx context.Context, l *lab) ([]string, error) {
	var postgres string
	err := l.admin.QueryRow(ctx, `SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1) ||
		' (' || string_agg(name || '=' || current_setting(name), ', ') || ')'
		FROM unnest('{fsync,synchronous_commit,shared_buffers}'::text[]) name`).Scan(&postgres)
	if err != nil {
		return nil, err
	}
	software := []string{postgres, runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/riverqueue/river" || strings.Contains(module.Path, "watermill-sql") {
				software = append(software, strings.TrimPrefix(module.Path, "github.com/")+" "+module.Version)
			}
		}
	}
	if slices.Contains(l.opts.systems, spring) {
		version, _ := exec.CommandContext(ctx, "java", "--version").Output() // building the application reports a missing Java
		java, _, _ := strings.Cut(string(version), "\n")
		software = append(software, "Spring Modulith 2.1.1 on "+java)
	}
	// Only Linux tells the processor and the memory.
	cpu, _ := procField("/proc/cpuinfo", "model name")
	hardware := fmt.Sprintf("Hardware: %d cores of %s, %s/%s", runtime.NumCPU(), cmp.Or(cpu, "an unknown processor"), runtime.GOOS, runtime.GOARCH)
	if memory, err := procKilobytes("/proc/meminfo", "MemTotal"); err == nil {
		hardware += fmt.Sprintf(", %.0f GiB", memory/(1<<20))
	}
	return []string{hardware + ", shared by the application and its servers.", "Software: " + strings.Join(software, ", ") + "."}, nil
}

func procField(path, name string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(content)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procKilobytes(path, name string) (float64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
}
