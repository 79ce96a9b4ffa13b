//go:build unix

package faults_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/faults/shop"
)

const configVariable, skewVariable = "FAULTS_INSTANCE", "FAULTS_CLOCK_SKEW"

// TestMain makes the test binary an instance if it is given an instance's configuration.
func TestMain(m *testing.M) {
	text, isInstance := os.LookupEnv(configVariable)
	if !isInstance {
		os.Exit(m.Run())
	}
	var config shop.Config
	err := json.Unmarshal([]byte(text), &config)
	if err == nil {
		err = shop.Run(config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// An instance is one of the application's places, which one process after another fills.
type instance struct {
	name   string
	config shop.Config
	skew   time.Duration
	wire   *wire // to PostgreSQL
	*process
}

type process struct {
	cmd           *exec.Cmd
	input         io.WriteCloser
	clockError    atomic.Int64 // in seconds
	started, idle atomic.Bool
	ended         atomic.Bool
}

func (r *rig) launch(in *instance) {
	r.processes++
	in.config.Process = r.processes
	config, err := json.Marshal(in.config)
	require.NoError(r.t, err)
	log, err := os.OpenFile(r.logOf(in), os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(r.t, err)
	defer log.Close()

	p := &process{cmd: exec.Command(r.program)}
	p.cmd.Env = append(os.Environ(), configVariable+"="+string(config), fmt.Sprintf("%s=%.0f", skewVariable, in.skew.Seconds()), "GORACE=halt_on_error=1")
	p.cmd.Stderr = log
	p.input, err = p.cmd.StdinPipe()
	require.NoError(r.t, err)
	output, err := p.cmd.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, p.cmd.Start())
	in.process = p
	r.watchers.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var clock int64
			if _, err := fmt.Sscanf(lines.Text(), shop.Started+" %d", &clock); err == nil {
				p.clockError.Store(clock - time.Now().Unix())
				p.started.Store(true)
			}
			p.idle.Store(lines.Text() == shop.Rest)
		}
		_ = p.cmd.Wait() // its state is read later
		p.ended.Store(true)
	})
}

func (r *rig) logOf(in *instance) string { return filepath.Join(r.dir, in.name+".log") }

func (r *rig) tell(in *instance, line string) {
	_, err := fmt.Fprintln(in.input, line)
	require.NoError(r.t, err, in.name)
}

// bury waits for a process to end with an exit code, which is -1 after a signal.
func (r *rig) bury(in *instance, code int) {
	r.await(in.name+" to end", in.ended.Load)
	require.Equal(r.t, code, in.cmd.ProcessState.ExitCode(), in.name)
}

// skewedProgram builds this test again, with a package time whose wall clock is off
// by the seconds in skewVariable. Go reads the clock without libc, so libfaketime can't do it.
func skewedProgram(t *testing.T, dir string) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	original := filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go")
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	const reading = "sec, nsec, mono := runtimeNow()"
	require.Contains(t, string(source), reading)
	patched := strings.NewReplacer(reading, reading+"; sec += int64(skew)", "package time\n", "package time\nimport \"syscall\"\n").Replace(string(source)) +
		fmt.Sprintf("\nvar skewText, _ = syscall.Getenv(%q)\nvar skew, _ = atoi(skewText)\n", skewVariable)

	patch, overlay, program := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "skewed")
	require.NoError(t, os.WriteFile(patch, []byte(patched), 0o600))
	require.NoError(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, patch), 0o600))
	t.Log("building the application with a wrong clock; the first time takes a minute or two")
	output, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
