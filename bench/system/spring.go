package system

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// JVM runs the Spring application. It stays up, and so warm, from run to run.
// It takes one command at a time, as a line of JSON, and answers with another.
type JVM struct {
	cmd      *exec.Cmd
	commands io.WriteCloser
	answers  *json.Decoder
}

type springCommand struct {
	Name string `json:"name"`

	URL         string `json:"url"`
	User        string `json:"user"`
	Password    string `json:"password"`
	Brokers     string `json:"brokers"`
	Work        Work   `json:"work"`
	Pace        Pace   `json:"pace"`
	Listeners   int    `json:"listeners"`
	Threads     int    `json:"threads"`
	Connections int    `json:"connections"`
	Timed       bool   `json:"timed"`

	Publishers int           `json:"publishers"`
	Duration   time.Duration `json:"duration"`
	Interval   time.Duration `json:"interval"`
	Keys       int           `json:"keys"`
}

type springAnswer struct {
	Error     string          `json:"error"`
	Count     int64           `json:"count"`
	Latencies []time.Duration `json:"latencies"`
}

// StartJVM builds the Maven project in dir, and runs it.
func StartJVM(ctx context.Context, dir string) (*JVM, error) {
	build := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "package")
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s (install Maven and Java 17 or later, or leave spring out of -systems): %w\n%s", dir, err, output)
	}
	cmd := exec.CommandContext(ctx, "java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC",
		"-Dcom.zaxxer.hikari.blockUntilFilled=true", "-jar", filepath.Join(dir, "target", "peer.jar"))
	cmd.Stderr = os.Stderr
	commands, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &JVM{cmd: cmd, commands: commands, answers: json.NewDecoder(bufio.NewReader(answers))}, cmd.Start()
}

// Stop ends the JVM, which exits at the end of its input.
func (j *JVM) Stop() error { return errors.Join(j.commands.Close(), j.cmd.Wait()) }

// System returns Spring Modulith.
func (j *JVM) System() System {
	return System{
		Name:       Spring,
		Open:       j.open,
		Incomplete: `SELECT EXISTS (SELECT FROM event_publication)`,
		Completed:  `SELECT count(*) FROM event_publication_archive`,
	}
}

func (j *JVM) ask(command springCommand) (answer springAnswer, err error) {
	if err = json.NewEncoder(j.commands).Encode(command); err == nil {
		err = j.answers.Decode(&answer)
	}
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		return answer, fmt.Errorf("spring: %s: %w", command.Name, err)
	}
	return answer, nil
}

func (j *JVM) tell(name string) error {
	_, err := j.ask(springCommand{Name: name})
	return err
}

func (j *JVM) open(_ context.Context, s Setup) (App, error) {
	config, err := pgx.ParseConfig(s.URL)
	if err != nil {
		return nil, err
	}
	threads := 24 // README.md explains the tuning.
	switch {
	case s.Workers > 0:
		threads = s.Workers
	case s.Work == Kafka:
		threads = 64
	}
	_, err = j.ask(springCommand{
		Name: "open", URL: fmt.Sprintf("jdbc:postgresql://%s:%d/%s", config.Host, config.Port, config.Database),
		User: config.User, Password: config.Password, Brokers: strings.Join(s.Brokers, ","),
		Work: s.Work, Pace: s.Pace, Listeners: max(s.Listeners, 1), Threads: threads, Connections: Connections, Timed: s.Timed,
	})
	return &springApp{jvm: j, setup: s}, err
}

type springApp struct {
	jvm   *JVM
	setup Setup
}

func (a *springApp) Install(context.Context) error { return a.jvm.tell("install") }
func (a *springApp) Start(context.Context) error   { return a.jvm.tell("start") }
func (a *springApp) Flush(context.Context) error   { return nil }
func (a *springApp) Stop(context.Context) error    { return a.jvm.tell("stop") }
func (a *springApp) Close() error                  { return a.jvm.tell("close") }

func (a *springApp) Publish(_ context.Context, load Load) (int64, error) {
	answer, err := a.jvm.ask(springCommand{
		Name: "publish", Publishers: load.Publishers, Duration: load.Duration, Interval: load.Interval, Keys: load.Keys,
	})
	return answer.Count, err
}

func (a *springApp) Seen() (int64, error) {
	answer, err := a.jvm.ask(springCommand{Name: "seen"})
	return answer.Count, err
}

func (a *springApp) Latencies() ([]time.Duration, error) {
	answer, err := a.jvm.ask(springCommand{Name: "latencies"})
	return answer.Latencies, err
}

// Fill copies in the rows that an outage leaves behind: Spring Modulith can't
// publish without delivering. It adds the two indexes that resubmission lacks.
func (a *springApp) Fill(ctx context.Context, b Backlog) error {
	pool, err := openPool(ctx, a.setup)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := fill(ctx, b, func(ctx context.Context, orders []Order) error { return copyFailed(ctx, pool, orders) }); err != nil {
		return err
	}
	_, err = pool.Exec(ctx, `CREATE INDEX ON event_publication (publication_date) WHERE status = 'FAILED' OR status IS NULL;
		CREATE INDEX ON event_publication (status) WHERE status = 'RESUBMITTED'`)
	return err
}

func copyFailed(ctx context.Context, pool *pgxpool.Pool, orders []Order) error {
	columns := []string{"id", "listener_id", "event_type", "serialized_event", "publication_date", "status", "completion_attempts"}
	_, err := pool.CopyFrom(ctx, pgx.Identifier{"event_publication"}, columns, pgx.CopyFromSlice(len(orders), func(i int) ([]any, error) {
		payload, err := json.Marshal(orders[i])
		return []any{
			[16]byte(uuid.New()), "bench.Listeners.only(bench.Order)", "bench.Order", payload, time.UnixMicro(orders[i].PlacedAt), "FAILED", 1,
		}, err
	}))
	return err
}
