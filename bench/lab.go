package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"runtime/pprof"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/modulith/modulith/bench/system"
	"github.com/modulith/modulith/internal/servers/postgres"
)

// lab is the server that every run shares, and the databases on it.
type lab struct {
	opts       options
	log        io.Writer
	statements strings.Builder // the latest run's, for -statements
	systems    map[string]system.System
	jvm        *system.JVM

	server    *postgres.Server
	admin     *pgx.Conn
	databases int
	templates map[template]string
}

// template describes a database that is built once and copied for each run.
type template struct {
	system    string
	listeners int
	work      system.Work // Kafka and FailAll change what is stored; any other is Nothing
	backlog   system.Backlog
}

func openLab(ctx context.Context, o options, log io.Writer) (_ *lab, err error) {
	l := &lab{opts: o, log: log, systems: map[string]system.System{}, templates: map[template]string{}}
	for _, s := range []system.System{system.NewModulith(), system.NewRiver(), system.NewWatermill(o.rewriteWatermill), system.NewBare()} {
		l.systems[s.Name] = s
	}
	// No checkpoint falls inside a run: each begins just after one.
	settings := map[string]string{"shared_buffers": "1GB", "min_wal_size": "2GB", "max_wal_size": "16GB", "checkpoint_timeout": "1h"}
	if o.statements > 0 {
		settings["shared_preload_libraries"], settings["pg_stat_statements.track"] = "pg_stat_statements", "all"
	}
	if l.server, err = postgres.Start(ctx, postgres.Options{Private: true, Durable: true, Settings: settings}); err != nil {
		return nil, err
	}
	if l.admin, err = pgx.Connect(ctx, l.server.URL); err != nil {
		return nil, errors.Join(err, l.server.Stop())
	}
	if o.statements > 0 {
		if _, err := l.admin.Exec(ctx, "CREATE EXTENSION pg_stat_statements"); err != nil {
			return nil, errors.Join(err, l.close())
		}
	}
	return l, nil
}

func (l *lab) close() (err error) {
	if l.jvm != nil {
		err = l.jvm.Stop()
	}
	return errors.Join(err, l.admin.Close(context.Background()), l.server.Stop())
}

// database is one database of the lab, with a connection for checks.
type database struct {
	*pgx.Conn
	name, url string
}

// copyOf makes a database. Copying its files also takes a checkpoint.
func (l *lab) copyOf(ctx context.Context, source string) (_ database, err error) {
	l.databases++
	db := database{name: fmt.Sprintf("run%d", l.databases)}
	if _, err := l.admin.Exec(ctx, "CREATE DATABASE "+db.name+" STRATEGY FILE_COPY TEMPLATE "+source); err != nil {
		return db, err
	}
	address, err := url.Parse(l.server.URL)
	if err != nil {
		return db, err
	}
	address.Path = db.name
	db.url = address.String()
	db.Conn, err = pgx.Connect(ctx, db.url)
	return db, err
}

// within lends out a copy of the source, and drops it afterwards.
func (l *lab) within(ctx context.Context, source string, use func(database) (figures, error)) (figures, error) {
	db, err := l.copyOf(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := l.resetStatements(ctx); err != nil {
		return nil, err
	}
	got, err := use(db)
	err = errors.Join(err, l.collectStatements(ctx, db.name), db.Close(ctx))
	_, dropErr := l.admin.Exec(ctx, "DROP DATABASE "+db.name+" WITH (FORCE)")
	return got, errors.Join(err, dropErr)
}

// fresh lends out a new database that holds the system's tables and the backlog.
func (l *lab) fresh(ctx context.Context, sys system.System, setup system.Setup, backlog system.Backlog,
	use func(database) (figures, error),
) (_ figures, err error) {
	t := template{system: sys.Name, listeners: setup.Listeners, work: system.Nothing, backlog: backlog}
	if setup.Resubmit {
		t.work = system.FailAll
	} else if setup.Work == system.Kafka && sys.Name == lib {
		t.work = system.Kafka
	}
	if l.templates[t] == "" {
		pprof.Do(ctx, pprof.Labels("trial", "setup"), func(ctx context.Context) {
			err = l.build(ctx, sys, t, system.Setup{Work: t.work, Listeners: t.listeners, Brokers: setup.Brokers})
		})
		if err != nil {
			return nil, fmt.Errorf("build the backlog: %w", err)
		}
	}
	return l.within(ctx, l.templates[t], use)
}

func (l *lab) build(ctx context.Context, sys system.System, t template, setup system.Setup) error {
	db, err := l.copyOf(ctx, "template0")
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	if _, err := db.Exec(ctx, system.BusinessTables); err != nil {
		return err
	}
	if err := prepare(ctx, sys, db, setup, t.backlog); err != nil {
		return err
	}
	l.templates[t] = db.name
	return nil
}

// prepare installs the system and stores a backlog, which it leaves vacuumed
// and analyzed, as autovacuum would have during an outage.
func prepare(ctx context.Context, sys system.System, db database, setup system.Setup, backlog system.Backlog) error {
	_, err := withApp(ctx, sys, db, setup, func(s session) (figures, error) {
		if err := s.Install(ctx); err != nil || backlog.Events == 0 {
			return nil, err
		}
		return nil, s.Fill(ctx, backlog)
	})
	if err == nil && setup.Work == system.FailAll {
		err = failAll(ctx, sys, db, backlog.Events)
	}
	if err != nil || backlog.Events == 0 {
		return err
	}
	_, err = db.Exec(ctx, "VACUUM ANALYZE")
	return err
}

func (l *lab) resetStatements(ctx context.Context) (err error) {
	if l.opts.statements > 0 {
		_, err = l.admin.Exec(ctx, "SELECT pg_stat_statements_reset()")
	}
	return err
}

func (l *lab) collectStatements(ctx context.Context, name string) error {
	if l.opts.statements <= 0 {
		return nil
	}
	rows, err := l.admin.Query(ctx, `
		SELECT format('%8s ms %8s calls %8s rows %9s blocks %7s kB WAL  %s', round(total_exec_time), calls, rows,
			shared_blks_hit + shared_blks_read, round(wal_bytes / 1000),
			CASE WHEN toplevel THEN '' ELSE '(nested) ' END || left(regexp_replace(query, '\s+', ' ', 'g'), 400))
		FROM pg_stat_statements JOIN pg_database ON oid = dbid WHERE datname = $1
		ORDER BY total_exec_time DESC LIMIT $2`, name, l.opts.statements)
	if err != nil {
		return err
	}
	var line string
	_, err = pgx.ForEachRow(rows, []any{&line}, func() error {
		_, err := fmt.Fprintln(&l.statements, line)
		return err
	})
	return err
}
