package acceptance

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// The test binary runs again as an instance that can be killed or frozen, when this is set.
const roleVariable = "MODULITH_TEST_ROLE"

func runChild(role string) {
	schema := os.Getenv("SCHEMA")
	pool, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	db := bun.NewDB(pool, pgdialect.New())
	thawed := make(chan os.Signal, 1)
	signal.Notify(thawed, syscall.SIGCONT)
	freeze := sync.OnceFunc(func() { // a lease that lapses early makes a second attempt
		fmt.Println("freezing")
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-thawed // the signal takes a moment to stop every thread
	})
	if role == "freeze before commit" {
		db = db.WithQueryHook(beforeCommit(freeze))
	}
	bus := modulith.New(db, modulith.Config{Schema: schema, Lease: time.Second})
	shop := bus.Module("shop")
	shop.Declare(modules.Event[Thing]("Thing"))
	shop.Listen(listener.OnTx("a", func(ctx context.Context, tx bun.IDB, e Thing) error {
		err := effectIn(schema)(ctx, tx, e)
		if role == "poison" && e == (Thing{Key: "k0", N: 1}) {
			os.Exit(3)
		} else if role == "freeze in handler" || role == "freeze in a backlog" && e.N == 8 {
			freeze()
			<-ctx.Done()
			fmt.Println("cancelled")
		}
		return err
	}))
	if err := bus.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends, however it does
	if err := bus.Stop(context.Background()); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type beforeCommit func()

func (hook beforeCommit) BeforeQuery(ctx context.Context, event *bun.QueryEvent) context.Context {
	if event.Query == "COMMIT" {
		hook()
	}
	return ctx
}

func (beforeCommit) AfterQuery(context.Context, *bun.QueryEvent) {}

type child struct {
	*os.Process
	stdin  io.Closer
	exited chan struct{}
}

func (w *world) spawn(role string) child {
	cmd := exec.CommandContext(w.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "SCHEMA="+w.schema, "DATABASE_URL="+pgtest.URL(w))
	cmd.Stdout, cmd.Stderr = &w.log, &w.log
	stdin, err := cmd.StdinPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	c := child{cmd.Process, stdin, make(chan struct{})}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait()
	}()
	w.Cleanup(func() { <-c.exited })
	return c
}

func (c child) gone() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.await("the log says "+text, func() bool { return strings.Contains(w.log.String(), text) })
}

func TestAFrozenInstanceCannotCommitOnceAnotherHasTakenOver(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"freeze in handler", "freeze in a backlog", "freeze before commit"} {
		t.Run(role, func(t *testing.T) {
			w := newWorld(t)
			a := listener.OnTx("a", w.effects())
			w.exec(`CREATE UNIQUE INDEX ON {schema}.effect (key, n)`) // so that the frozen handler's lock is in the way
			w.start(modulith.Config{PublishOnly: true}, a).publish(things(1, 10)...)
			frozen := w.spawn(role)
			w.awaitLog("freezing")

			w.start(modulith.Config{}, a)
			w.awaitOwed(0)
			require.NoError(t, frozen.Signal(syscall.SIGCONT))
			if w.awaitLog("the lease was lost"); role != "freeze before commit" {
				w.awaitLog("cancelled\n")
			}
			require.NoError(t, frozen.stdin.Close())
			w.await("it has stopped", frozen.gone)
			w.requireEffects(10)
			require.Equal(t, 10, w.number(`SELECT count(*) FROM {schema}.archive`))
			require.Zero(t, w.owed())
		})
	}
}

func TestAnEventThatKillsTheProcessGoesDeadAndItsNeighboursComplete(t *testing.T) {
	w := newWorld(t)
	w.start(modulith.Config{PublishOnly: true}, listener.OnTx("a", w.effects())).publish(things(30, 4)...)
	done := func() bool { return w.count(in(registry.Dead)) > 0 && w.owed() <= 3 }
	for crashes := 0; !done(); crashes++ {
		require.Less(t, crashes, 10)
		c := w.spawn("poison")
		w.await("it has died or finished", func() bool { return c.gone() || done() })
	}
	dead := w.awaitRows(1, in(registry.Dead))[0]
	require.Equal(t, "k0", dead.Key)
	require.Contains(t, dead.LastError, "the process died")
	w.requireEffects(120 - 3)
}

func TestTheBusRecoversByItselfWhenPostgreSQLRestartsOrCrashes(t *testing.T) {
	t.Parallel()
	server, err := postgres.Start(t.Context(), postgres.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	w := &world{T: t, db: server.Open(postgres.Pgx), schema: "modulith"}
	w.db.SetMaxIdleConns(0) // the observer keeps no connection that a restart would break
	w.registry = registry.New(w.db, w.schema)
	a := listener.OnTx("a", w.effects(), listener.Retry(make([]time.Duration, 50)...))
	var apps []*instance
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		apps = append(apps, w.bareOn(server.Open(driver), modulith.Config{Lease: 10 * time.Second}).withThing().start(a))
	}
	apps[0].publish(things(20, 150)...)
	for i, interrupt := range []func(context.Context) error{server.Restart, server.Crash} {
		w.await("it is under way", func() bool { return w.owed() < 2900-1000*i })
		require.NoError(t, interrupt(t.Context()))
	}
	w.awaitOwed(0)
	w.requireEffects(3000)
}
