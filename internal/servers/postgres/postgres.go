// Package postgres provides a real PostgreSQL server to the demo, the tests
// and the benchmarks.
//
// It uses the database that DATABASE_URL names, if set. Otherwise it starts a
// temporary cluster on loopback, from the installed binaries or, failing that,
// from downloaded ones. The cluster ends with the process, however that ends.
package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
)

// Driver names a database/sql driver for PostgreSQL.
type Driver string

// The drivers that bun works with.
const (
	Pgx      Driver = "pgx"
	Pgdriver Driver = "pgdriver"
)

// ErrNotPrivate refuses to restart or crash the server of DATABASE_URL.
var ErrNotPrivate = errors.New("the server belongs to DATABASE_URL; set Options.Private to get one that can restart")

// Options shape a temporary cluster. They don't change the server of DATABASE_URL.
type Options struct {
	// Private ignores DATABASE_URL, for callers that restart or crash the server.
	Private bool
	// Durable turns fsync on. Without it commits outlive a crash of the
	// server, but not one of the machine.
	Durable bool
	// Settings are server parameters that override this package's own.
	Settings map[string]string
	// BinDir holds initdb, postgres and pg_ctl. It implies Private.
	BinDir string
}

// Server is a running PostgreSQL server. It is safe for concurrent use.
type Server struct {
	// URL connects to the server. It holds the password: keep it out of logs.
	URL string

	config *pgx.ConnConfig

	mu      sync.Mutex
	cluster *cluster // nil with DATABASE_URL
	schemas map[string]bool
}

// Start returns a server that accepts connections. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{URL: strings.TrimSpace(os.Getenv("DATABASE_URL")), schemas: map[string]bool{}}
	var err error
	if s.URL == "" || opts.Private || opts.BinDir != "" {
		if s.cluster, err = newCluster(ctx, opts); err != nil {
			return nil, fmt.Errorf("start a temporary PostgreSQL (set DATABASE_URL to use your own): %w", err)
		}
		s.URL = s.cluster.url()
	} else if err := runOnce(ctx, s.URL, "SELECT 1"); err != nil {
		return nil, fmt.Errorf("connect to DATABASE_URL (unset it to get a temporary server): %w", err)
	}
	if s.config, err = pgx.ParseConfig(s.URL); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Temporary reports whether the server is a temporary cluster, not DATABASE_URL's.
func (s *Server) Temporary() bool { return s.cluster != nil }

// Open returns a new pool, which the caller closes.
func (s *Server) Open(driver Driver) *bun.DB {
	var db *sql.DB
	if driver == Pgdriver {
		// By default it gives a write 5 s and a reply 10 s, which a busy machine can exceed.
		db = sql.OpenDB(pgdriver.NewConnector(pgdriver.WithTimeout(5*time.Minute), pgdriver.WithDSN(s.URL)))
	} else {
		db = stdlib.OpenDB(*s.config)
	}
	db.SetMaxIdleConns(100) // with the default of 2, a busy pool reconnects all the time
	return bun.NewDB(db, pgdialect.New())
}

// Schema returns the name of a schema that does not exist yet and needs no
// quoting. Stop drops it.
func (s *Server) Schema() string {
	name := "tmp_" + strings.ToLower(rand.Text()[:16])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.schemas[name] = true
	return name
}

// DropSchema drops, ahead of Stop, a schema that Schema has named. It refuses any other.
func (s *Server) DropSchema(ctx context.Context, name string) error {
	s.mu.Lock()
	ours := s.schemas[name]
	s.mu.Unlock()
	if !ours {
		return fmt.Errorf("schema %q is not a throwaway schema of this server", name)
	}
	if err := s.drop(ctx, name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.schemas, name)
	return nil
}

// Restart shuts the server down cleanly, and starts it on the same port and data.
func (s *Server) Restart(ctx context.Context) error { return s.cycle(ctx, "fast") }

// Crash ends the server without a checkpoint, starts it again, and waits for its recovery.
func (s *Server) Crash(ctx context.Context) error { return s.cycle(ctx, "immediate") }

// Stop ends a temporary cluster and deletes its files. With DATABASE_URL it
// drops the throwaway schemas and nothing else. A second call does nothing.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster != nil {
		return s.cluster.destroy()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var errs []error
	for name := range s.schemas {
		errs = append(errs, s.drop(ctx, name))
	}
	clear(s.schemas)
	return errors.Join(errs...)
}

func (s *Server) cycle(ctx context.Context, mode string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == nil {
		return ErrNotPrivate
	}
	if err := s.cluster.stop(ctx, mode); err != nil {
		return err
	}
	return s.cluster.start(ctx)
}

func (s *Server) drop(ctx context.Context, schema string) error {
	const deadlock = "40P01" // with a statement that its client has given up, and that the server still runs
	for {
		err := runOnce(ctx, s.URL, "DROP SCHEMA IF EXISTS "+schema+" CASCADE")
		if err == nil {
			return nil
		} else if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != deadlock {
			return fmt.Errorf("drop schema %s: %w", schema, err)
		}
	}
}

// runOnce runs one statement on a connection of its own.
func runOnce(ctx context.Context, url, statement string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
