package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/modulith/modulith/internal/patient"
)

// Each numbered folder is one migration, whose files run in name order. It
// adds its own row to the migration table. Functions are part of the format:
// a migration changes one only in ways that the oldest allowed build survives.
//
//go:embed migrations
var migrations embed.FS

// Version is the newest migration that this build knows.
const Version = 1

var (
	// ErrSchemaTooNew means that a newer release migrated the schema beyond what this build can use.
	ErrSchemaTooNew = errors.New("the schema is too new for this build")
	// ErrSchemaTooOld means that the schema is missing or lacks migrations.
	ErrSchemaTooOld = errors.New("the schema is not migrated")
)

// DDL returns the migrations after version from, as one script.
func (s *Store) DDL(from int) (string, error) {
	if err := s.CheckName(); err != nil {
		return "", err
	}
	var script strings.Builder
	for version := from + 1; version <= Version; version++ {
		files, err := fs.Glob(migrations, fmt.Sprintf("migrations/%03d/*.sql", version))
		if err != nil {
			return "", err
		}
		for _, file := range files {
			text, err := migrations.ReadFile(file)
			if err != nil {
				return "", err
			}
			script.WriteString(s.SQL(string(text)) + "\n")
		}
	}
	return script.String(), nil
}

// Check reports whether this build can use the schema as it is.
func (s *Store) Check(ctx context.Context) error {
	version, err := s.version(ctx, s.DB.DB)
	if err == nil {
		err = s.noteDriver(ctx)
	}
	if err == nil && version < Version {
		return fmt.Errorf("%w: %q is at version %d and this build needs %d; check the schema's name, or run `modulith migrate`",
			ErrSchemaTooOld, s.Schema, version, Version)
	}
	return err
}

func (s *Store) noteDriver(ctx context.Context) error {
	conn, err := s.DB.DB.Conn(ctx)
	if err != nil {
		return fmt.Errorf("reaching the database: %w", err)
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		raw, ok := driverConn.(pgxConn)
		s.prepares.Store(ok && raw.Conn().Config().DefaultQueryExecMode == pgx.QueryExecModeCacheStatement)
		return nil
	})
}

// Migrate brings the schema up to date. If it is already, no DDL is run.
func (s *Store) Migrate(ctx context.Context) error {
	if err := s.Check(ctx); !errors.Is(err, ErrSchemaTooOld) {
		return err
	}
	err := patient.Run(ctx, s.DB.DB, func(conn *sql.Conn) error {
		return readCommitted(ctx, conn, func(tx *sql.Tx) error { return s.migrate(ctx, tx) })
	})
	if err != nil {
		return fmt.Errorf("migrating schema %q: %w", s.Schema, err)
	}
	return nil
}

func (s *Store) migrate(ctx context.Context, tx *sql.Tx) error {
	// The lock ends with the transaction, so a crash can't leave it behind.
	if _, err := tx.ExecContext(ctx, s.SQL(`SELECT pg_advisory_xact_lock(hashtext('{schema}'), 0)`)); err != nil {
		return err
	}
	version, err := s.version(ctx, tx)
	if err != nil || version >= Version {
		return err
	}
	script, err := s.DDL(version)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, script)
	return err
}

func (s *Store) version(ctx context.Context, q Querier) (int, error) {
	if err := s.CheckName(); err != nil {
		return 0, err
	}
	// A query on the catalog sees a migration that has just committed. A cached name look-up might not.
	var exists, serializable bool
	var server int
	err := q.QueryRowContext(ctx, `SELECT current_setting('server_version_num')::int, current_setting('default_transaction_isolation') = 'serializable',
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migration')`, s.Schema).Scan(&server, &serializable, &exists)
	if s.serializable.Store(serializable); err != nil {
		return 0, fmt.Errorf("reaching the database: %w", err)
	} else if server < 150000 {
		return 0, fmt.Errorf("the server runs PostgreSQL %d; use 15 or newer", server/10000)
	} else if !exists {
		return 0, nil
	}
	var version, oldest int
	if err := q.QueryRowContext(ctx, s.SQL(`SELECT max(version), max(oldest_build) FROM {schema}.migration`)).Scan(&version, &oldest); err != nil {
		return 0, fmt.Errorf("reading the version of schema %q: %w", s.Schema, err)
	}
	if oldest > Version {
		return 0, fmt.Errorf("%w: %q is at version %d and this build knows %d; upgrade the library", ErrSchemaTooNew, s.Schema, version, Version)
	}
	return version, nil
}
