// Package store owns the tables: their migrations, and the statements that
// record, lease, read and settle publications.
//
// Hot statements are constant text with $n parameters, sent past bun's
// formatter. Arrays travel as literals, which every driver accepts.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/uptrace/bun"
)

// DefaultSchema holds the tables unless the application names another.
const DefaultSchema = "modulith"

// ErrLeaseLost means that the instance no longer owns anything.
var ErrLeaseLost = errors.New("the lease is lost")

// Store is one schema of one database.
type Store struct {
	DB     *bun.DB
	Schema string

	// As Check found them: the sessions' default isolation, and whether the driver keeps prepared statements.
	serializable, prepares atomic.Bool

	recordOne, recordPrepared, recordMany, read, readAfter, readDue, complete, settle string
}

// New returns the store in schema, or in DefaultSchema if that is blank. It
// does not touch the database.
func New(db *bun.DB, schema string) *Store {
	s := &Store{DB: db, Schema: strings.TrimSpace(schema)}
	if s.Schema == "" {
		s.Schema = DefaultSchema
	}
	s.recordOne, s.recordPrepared, s.recordMany = s.SQL(recordOneSQL), s.SQL(recordPreparedSQL), s.SQL(recordManySQL)
	s.read, s.readAfter, s.readDue = s.SQL(readSQL), s.SQL(readAfterSQL), s.SQL(readDueSQL)
	s.complete, s.settle = s.SQL(completeSQL), s.SQL(settleSQL)
	return s
}

// Both drivers and bun scan statements for ?, $, quotes and comments, so a
// schema's name may contain none of them.
var schemaName = regexp.MustCompile(`^[\pL\pN_]+(-[\pL\pN_]+)*$`)

// CheckName reports whether the schema's name can be used.
func (s *Store) CheckName() error {
	if !schemaName.MatchString(s.Schema) || len(s.Schema) > 63 || strings.HasPrefix(s.Schema, "pg_") {
		return fmt.Errorf("schema %q: use up to 63 letters, digits, underscores and single dashes, not starting with pg_", s.Schema)
	}
	return nil
}

// SQL returns text with {schema} replaced by the quoted schema, and {name} by its bare name.
func (s *Store) SQL(text string) string {
	quoted := `"` + strings.ReplaceAll(s.Schema, `"`, `""`) + `"`
	return strings.ReplaceAll(strings.ReplaceAll(text, "{schema}", quoted), "{name}", s.Schema)
}

// Querier is a pool, a connection or a transaction of database/sql.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Session is a pool or a connection.
type Session interface {
	Querier
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

// Unserialized runs a statement that reads publications. If it were SERIALIZABLE by the
// database's default, its predicate locks would make publishers' transactions fail.
func (s *Store) Unserialized(ctx context.Context, session Session, statement func(Querier) error) error {
	if !s.serializable.Load() {
		return statement(session)
	}
	return readCommitted(ctx, session, func(tx *sql.Tx) error { return statement(tx) })
}

// readCommitted runs a short transaction, which the server ends if this process freezes in it.
func readCommitted(ctx context.Context, session Session, do func(*sql.Tx) error) error {
	tx, err := session.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '30s'`); err != nil {
		return err
	}
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// change runs a statement on publications, and returns how many rows it changed.
func (s *Store) change(ctx context.Context, statement string, args ...any) (n int64, err error) {
	err = s.Unserialized(ctx, s.DB.DB, func(q Querier) error {
		result, err := q.ExecContext(ctx, s.SQL(statement), args...)
		if err == nil {
			n, err = result.RowsAffected()
		}
		return err
	})
	return n, err
}

// Collect runs a query and scans each row into a T, through the pointers that fields returns.
func Collect[T any](ctx context.Context, q Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	var row T
	into := fields(&row)
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// SQLState returns PostgreSQL's code for err, from either driver, or "".
func SQLState(err error) string {
	var pgx interface{ SQLState() string }
	var pgdriver interface{ Field(byte) string }
	switch {
	case errors.As(err, &pgx):
		return pgx.SQLState()
	case errors.As(err, &pgdriver):
		return pgdriver.Field('C')
	}
	return ""
}
