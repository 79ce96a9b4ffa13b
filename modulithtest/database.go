package modulithtest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

// connections leaves room on the server for the tests that run in parallel.
const connections = 12

// A site is the connections and schemas of one test at a time. Making them takes
// most of a short test's time, so a test that ends clears its site for the next.
type site struct {
	server *postgres.Server
	pool   *pgxpool.Pool
	// The modules' tables and the bus's are apart, because their names may be the same.
	schema, busSchema string
	migrated          bool
}

// vacant is package-level because the tests of a package share nothing else.
var vacant struct {
	sync.Mutex
	sites []*site
}

// connect opens the pool on an empty schema for the modules' tables, and returns the bus's schema.
func (a *App) connect() (busSchema string) {
	a.t.Helper()
	s, err := takeSite()
	a.must("starting PostgreSQL", err)
	a.DB = bun.NewDB(stdlib.OpenDBFromPool(s.pool), pgdialect.New())
	a.DB.SetMaxOpenConns(connections)
	a.DB.SetMaxIdleConns(connections)
	a.t.Cleanup(func() {
		_ = a.DB.Close() // from here on, what the test left running gets no connection
		a.must("cleaning up", s.leave())
	})
	a.must("creating the schemas", s.furnish(a.t.Context(), a.DB))
	return s.busSchema
}

func takeSite() (*site, error) {
	vacant.Lock()
	defer vacant.Unlock()
	if last := len(vacant.sites) - 1; last >= 0 {
		s := vacant.sites[last]
		vacant.sites = vacant.sites[:last]
		return s, nil
	}
	server, err := pgtest.Shared()
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(server.URL)
	if err != nil {
		return nil, err
	}
	s := &site{server: server, schema: server.Schema(), busSchema: server.Schema()}
	config.ConnConfig.RuntimeParams["search_path"] = s.schema
	config.ConnConfig.RuntimeParams["application_name"] = s.schema
	config.MaxConns = 1 << 20 // each test has its own limit, and may never return one
	// One that was returned late has been ended by the server.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	s.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return s, err
}

func (s *site) furnish(ctx context.Context, db *bun.DB) (err error) {
	script := "CREATE SCHEMA " + s.schema + ";"
	if !s.migrated {
		tables := store.New(db, s.busSchema)
		ddl, err := tables.DDL(0)
		if err != nil {
			return err
		}
		script += ddl + tables.SQL(clockSQL+logSQL)
	}
	_, err = db.DB.ExecContext(ctx, script)
	s.migrated = s.migrated || err == nil
	return err
}

// emptySQL leaves the bus's schema as its migration did. It runs on a temporary server, as a superuser.
const emptySQL = `
DO $$
DECLARE r record;
BEGIN
	SET LOCAL session_replication_role = replica; -- no triggers, and so no foreign keys
	FOR r IN SELECT oid::regclass AS name, relkind FROM pg_class
		WHERE relnamespace = '{schema}'::regnamespace AND relkind IN ('r', 'S')
			AND relname NOT IN ('migration', 'outbox_heartbeat', 'stuck_check', 'test_clock')
	LOOP
		IF r.relkind = 'S' THEN PERFORM setval(r.name, 1, false); ELSE EXECUTE 'DELETE FROM ' || r.name; END IF;
	END LOOP;
END $$`

// leave removes every trace of a test, and makes the site vacant.
func (s *site) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	script := "DROP SCHEMA IF EXISTS " + s.schema + " CASCADE;"
	// Nothing runs after the last test, so only a server that goes as a whole can keep a schema.
	if s.migrated = s.migrated && s.server.Temporary(); s.migrated {
		script += store.New(nil, s.busSchema).SQL(emptySQL)
	} else {
		script += "DROP SCHEMA IF EXISTS " + s.busSchema + " CASCADE"
	}
	err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		err := s.resetSessions(ctx, conn)
		if err == nil {
			_, err = conn.Exec(ctx, script)
		}
		return err
	})
	if err == nil {
		vacant.Lock()
		defer vacant.Unlock()
		vacant.sites = append(vacant.sites, s)
	}
	return err
}

// resetSessions makes own and the idle sessions as new, and ends the site's others: a
// transaction that was left open, or a cancelled statement that could still commit.
func (s *site) resetSessions(ctx context.Context, own *pgxpool.Conn) error {
	reset := func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, "DISCARD ALL")
		return errors.Join(err, conn.Conn().DeallocateAll(ctx))
	}
	var clean []uint32
	for _, conn := range s.pool.AcquireAllIdle(ctx) {
		if reset(conn) == nil {
			clean = append(clean, conn.Conn().PgConn().PID())
		}
		conn.Release()
	}
	err := reset(own)
	for left := 1; err == nil && left > 0; {
		err = own.QueryRow(ctx, `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE application_name = $1 AND pid <> ALL (pg_backend_pid() || $2::int[])`, s.schema, clean).Scan(&left)
	}
	return err
}
