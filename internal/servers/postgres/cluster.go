package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/modulith/modulith/internal/servers/loopback"
)

// janitorScript waits for its input to close, which the system does when this
// process ends, even by SIGKILL. Then it ends the server with the binaries
// in $2, and deletes the folder $1.
const janitorScript = `read -r _
"$2/pg_ctl" stop --pgdata="$1/data" --mode=immediate
rm -rf "$1"`

// cluster is a temporary data folder and the server process on it.
type cluster struct {
	dir, bin, password string
	port               loopback.Port
	settings           map[string]string
	attr               *syscall.SysProcAttr
	exited             chan struct{} // closed when the latest server process has ended
	destroy            func() error
}

func newCluster(ctx context.Context, opts Options) (*cluster, error) {
	dir, err := os.MkdirTemp("", "modulith-postgres-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, password: rand.Text(), settings: settings(opts), attr: unprivileged()}
	c.destroy = func() error { return os.RemoveAll(dir) }
	if err := c.create(ctx, opts.BinDir); err != nil {
		return nil, errors.Join(err, c.destroy())
	}
	return c, nil
}

func settings(opts Options) map[string]string {
	s := map[string]string{
		"listen_addresses":        loopback.Host,
		"unix_socket_directories": "",
		"max_connections":         "300",
		"fsync":                   strconv.FormatBool(opts.Durable),
	}
	maps.Copy(s, opts.Settings)
	return s
}

func (c *cluster) create(ctx context.Context, binDir string) (err error) {
	if c.bin, err = c.binaries(ctx, binDir); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.dir, "password"), []byte(c.password), 0o600); err != nil {
		return err
	}
	if err := handOver(c.dir); err != nil {
		return err
	}
	if err := c.startJanitor(); err != nil {
		return err
	}
	if err := c.run(ctx, "initdb", "--pgdata=data", "--username=postgres", "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"); err != nil {
		return err
	}
	if c.port, err = loopback.Reserve(); err != nil {
		return err
	}
	return c.start(ctx)
}

// startJanitor makes the janitor the one way in which a cluster ends.
func (c *cluster) startJanitor() error {
	janitor := c.command(context.Background(), "/bin/sh", "-c", janitorScript, "janitor", c.dir, c.bin)
	alive, err := janitor.StdinPipe()
	if err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	c.destroy = sync.OnceValue(func() error {
		err := errors.Join(alive.Close(), janitor.Wait())
		if c.exited != nil {
			<-c.exited
		}
		c.port.Release()
		return err
	})
	return nil
}

func (c *cluster) url() string {
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", c.password, c.port.Address())
}

// start runs the server, and waits until it accepts connections.
func (c *cluster) start(ctx context.Context) error {
	log, err := os.Create(filepath.Join(c.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-D", "data", "-p", strconv.Itoa(c.port.Number)}
	for name, value := range c.settings {
		args = append(args, "-c", name+"="+value)
	}
	server := c.command(context.WithoutCancel(ctx), filepath.Join(c.bin, "postgres"), args...)
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	c.exited = exited
	go func() {
		_ = server.Wait() // the log says more than the exit status
		close(exited)
	}()
	for runOnce(ctx, c.url(), "SELECT 1") != nil {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("wait for postgres: %w", ctx.Err())
		case <-exited:
			output, err := os.ReadFile(log.Name())
			return errors.Join(fmt.Errorf("postgres ended at its start:\n%s", output), err)
		}
	}
	return nil
}

func (c *cluster) stop(ctx context.Context, mode string) error {
	if err := c.run(ctx, "pg_ctl", "stop", "--pgdata=data", "--no-wait", "--mode="+mode); err != nil {
		return err
	}
	select {
	case <-c.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for postgres to stop: %w", ctx.Err())
	}
}

func (c *cluster) run(ctx context.Context, tool string, args ...string) error {
	if output, err := c.command(ctx, filepath.Join(c.bin, tool), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", tool, err, output)
	}
	return nil
}

func (c *cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, c.attr
	cmd.Env = append(os.Environ(), "LC_ALL=C") // on macOS the server refuses to start without a locale
	return cmd
}
