// Package search finds and changes publications in bulk, for the registry and
// the archive.
//
// The tables have few indexes, because each one slows delivery. So work that
// no index serves walks a table in windows of ids, one short statement each.
package search

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/patient"
	"github.com/modulith/modulith/internal/store"
)

// SQL is a piece of a statement, with the values of its parameters.
type SQL struct {
	text string
	args []any
}

// Q returns text in which each ? stands for the next of args: a value, or a piece of SQL.
func Q(text string, args ...any) SQL {
	var q SQL
	for _, arg := range args {
		before, after, _ := strings.Cut(text, "?")
		piece, ok := arg.(SQL)
		if !ok {
			piece = SQL{"?", []any{arg}}
		}
		q.text, q.args, text = q.text+before+piece.text, append(q.args, piece.args...), after
	}
	q.text += text
	return q
}

// And returns the conjunction of two conditions, of which either may be empty.
func (q SQL) And(other SQL) SQL {
	switch {
	case q.Empty():
		return other
	case other.Empty():
		return q
	}
	return SQL{q.text + " AND " + other.text, slices.Concat(q.args, other.args)}
}

// Empty reports whether q is the zero value.
func (q SQL) Empty() bool { return q.text == "" }

// Opaque returns a condition that means the same, but that no index can serve.
// A queue's statistics are always stale, so a statement shows the planner only
// the index that it is meant to use.
func (q SQL) Opaque() SQL { return SQL{"(" + cmp.Or(q.text, "true") + ") IS TRUE", q.args} }

// IDs returns an array of ids. Arrays are cast straight from their literals:
// a cast through text is not a constant, so it would be parsed again for each row.
func IDs(ids []int64) SQL { return Q(`?::bigint[]`, store.Ints(ids)) }

// UUIDs returns an array of event ids.
func UUIDs(ids uuid.UUIDs) SQL {
	return Q(`?::uuid[]`, "{"+strings.Join(ids.Strings(), ",")+"}")
}

// Texts returns an array of names.
func Texts(texts []string) SQL {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = `"` + escape.Replace(store.CleanText(text)) + `"`
	}
	return Q(`?::text[]`, "{"+strings.Join(quoted, ",")+"}")
}

// Tx is a short transaction on the primary.
type Tx struct {
	tx    *sql.Tx
	store *store.Store
}

// Plan says how freely the planner may choose.
type Plan string

const (
	// ByIndex is for statements that must not read a whole table.
	ByIndex Plan = "off"
	// ByAnyMeans is for statements that may have to.
	ByAnyMeans Plan = "on"
)

// InTx runs do in a transaction at READ COMMITTED, whatever the database's default.
// Only ctx bounds its statements, whatever the driver's read timeout.
func InTx(ctx context.Context, s *store.Store, plan Plan, do func(Tx) error) error {
	if err := s.CheckName(); err != nil {
		return err
	}
	err := patient.Run(ctx, s.DB.DB, func(conn *sql.Conn) error { return inTx(ctx, conn, s, plan, do) })
	const noTable, noSchema = "42P01", "3F000"
	if state := store.SQLState(err); state == noTable || state == noSchema {
		return cmp.Or(s.Check(ctx), err)
	}
	return err
}

func inTx(ctx context.Context, conn *sql.Conn, s *store.Store, plan Plan, do func(Tx) error) error {
	sqlTx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = sqlTx.Rollback() }()
	tx := Tx{sqlTx, s}
	// The timeout frees the rows that a frozen client has locked.
	err = tx.Exec(ctx, Q(`SELECT set_config('enable_seqscan', ?, true), set_config('jit', 'off', true),
		set_config('plan_cache_mode', 'force_custom_plan', true), set_config('idle_in_transaction_session_timeout', '10s', true)`, string(plan)))
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		return err
	}
	return sqlTx.Commit()
}

func (tx Tx) text(q SQL) string {
	parts := strings.Split(q.text, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return tx.store.SQL(strings.Join(parts, ""))
}

// Exec runs a statement.
func (tx Tx) Exec(ctx context.Context, q SQL) error {
	_, err := tx.tx.ExecContext(ctx, tx.text(q), q.args...)
	return err
}

// Each runs a query, and calls row after scanning each row through into.
func (tx Tx) Each(ctx context.Context, q SQL, into []any, row func()) error {
	rows, err := tx.tx.QueryContext(ctx, tx.text(q), q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		row()
	}
	return rows.Err()
}

// Rows runs a query and scans each row into a T, through the pointers that fields returns.
func Rows[T any](ctx context.Context, tx Tx, fields func(*T) []any, q SQL) ([]T, error) {
	return store.Collect(ctx, tx.tx, fields, tx.text(q), q.args...)
}

// Query is Rows in a transaction of its own.
func Query[T any](ctx context.Context, s *store.Store, plan Plan, fields func(*T) []any, q SQL) (rows []T, err error) {
	err = InTx(ctx, s, plan, func(tx Tx) error {
		rows, err = Rows(ctx, tx, fields, q)
		return err
	})
	return rows, err
}

// Value returns the result of a query of one row and one column.
func Value[T any](ctx context.Context, s *store.Store, plan Plan, q SQL) (value T, err error) {
	err = InTx(ctx, s, plan, func(tx Tx) error { return tx.Each(ctx, q, []any{&value}, func() {}) })
	return value, err
}

// Column scans a row of one column.
func Column[T any](value *T) []any { return []any{value} }

// Now returns the time by the schema's clock.
func Now(ctx context.Context, s *store.Store) (time.Time, error) {
	return Value[time.Time](ctx, s, ByIndex, Q(`SELECT {schema}.clock()`))
}

// Time scans a time in UTC, and NULL as the zero time.
type Time time.Time

// Scan implements sql.Scanner.
func (t *Time) Scan(value any) error {
	var scanned sql.NullTime
	err := scanned.Scan(value)
	*t = Time(scanned.Time.UTC())
	return err
}
