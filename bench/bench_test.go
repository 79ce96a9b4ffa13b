package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/bench/system"
)

func TestMain(m *testing.M) {
	if os.Getenv(drainerVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestEveryWorkloadRunsForTheGoSystems(t *testing.T) {
	dir := t.TempDir()
	var stdout, stderr strings.Builder
	args := []string{"-scale=0.002", "-rounds=1", "-systems=modulith,river,watermill,bare", "-statements=1", "-out", dir}
	require.NoError(t, run(t.Context(), args, &stdout, &stderr), stderr.String())

	for _, r := range workloads(options{}) {
		assert.Regexp(t, `\| \Q`+r.title+", "+r.unit+`\E +\| [0-9.,]+ \(once\)`, stdout.String())
	}
	assert.Contains(t, stderr.String(), "kB WAL")
	markdown, err := os.ReadFile(filepath.Join(dir, "benchmark.md"))
	require.NoError(t, err)
	assert.Equal(t, stdout.String(), string(markdown))
	assert.FileExists(t, filepath.Join(dir, "benchmark.svg"))
}

// lossy stores one event fewer than it was given.
type lossy struct{ system.App }

func (l lossy) Fill(ctx context.Context, b system.Backlog) error {
	b.Events--
	return l.App.Fill(ctx, b)
}

// Seen hides the loss, so that only the audit can find it.
func (l lossy) Seen() (int64, error) {
	seen, err := l.App.Seen()
	return seen + 1, err
}

func TestARunThatLosesAnEventFails(t *testing.T) {
	l, err := openLab(t.Context(), options{}, io.Discard)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.close()) })
	for _, name := range []string{lib, river, watermill} {
		sys := l.systems[name]
		sys.Open = func(ctx context.Context, s system.Setup) (system.App, error) {
			app, err := l.systems[name].Open(ctx, s)
			return lossy{app}, err
		}
		_, err := drainTrial("", system.Setup{Work: system.InsertTx}, system.Backlog{Events: 50}, time.Minute).run(t.Context(), l, sys)
		assert.EqualError(t, err, "of 50 publications, 49 arrived and 49 are stored as complete", name)
	}
}

func TestARunThatWasCutShortMayNotCompleteMoreThanArrived(t *testing.T) {
	require.NoError(t, audit{want: 100, stored: 40, arrived: 41}.check())
	require.Error(t, audit{want: 100, stored: 41, arrived: 40}.check())
}

func TestSystemsTakeTurnsAndShareTrials(t *testing.T) {
	o, err := parseOptions([]string{"-workloads=Drain-1-key, drain", "-systems= River,modulith", "-rounds=2"}, io.Discard)
	require.NoError(t, err)
	rows, err := pickRows(workloads(o), o.workloads)
	require.NoError(t, err)
	var runs []string
	for _, e := range schedule(rows, o) {
		runs = append(runs, e.trial.name+" "+e.system)
	}
	assert.Equal(t, []string{
		"drain modulith", "drain river", "drain-1-key modulith",
		"drain river", "drain modulith", "drain-1-key modulith",
	}, runs)
}

func TestAMistypedFlagIsRefusedWithTheChoices(t *testing.T) {
	for arg, want := range map[string]string{
		"-workloads=dran": "choose from drain, drain-100-keys",
		"-workloads=(":    "missing closing )",
		"-systems=rivr":   "choose from modulith, river",
		"-rounds=0":       "above zero",
		"drain":           "pick workloads with -workloads",
	} {
		assert.ErrorContains(t, run(t.Context(), []string{arg}, io.Discard, io.Discard), want)
	}
}
