// Package tables writes rows for the tests of the registry and the archive, with no bus running.
package tables

import (
	"cmp"
	"database/sql"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

// The listeners and events that every schema starts with. Audit gets both events, and Mail gets Issued.
const (
	Audit  = "audit.record"
	Mail   = "mail.send"
	Issued = "billing.InvoiceIssued"
	Paid   = "billing.InvoicePaid"
)

// Tables is a migrated throwaway schema.
type Tables struct {
	*store.Store
	t testing.TB
}

// New returns a schema on the given driver.
func New(t testing.TB, driver postgres.Driver) *Tables {
	s := &Tables{store.New(pgtest.Open(t, driver), pgtest.Schema(t)), t}
	require.NoError(t, s.Migrate(t.Context()))
	s.Listener(store.Subscription{Name: Audit, Events: []string{Issued, Paid}})
	s.Listener(store.Subscription{Name: Mail, Events: []string{Issued}})
	return s
}

// OnBothDrivers runs a test once on each driver.
func OnBothDrivers(t *testing.T, test func(*testing.T, *Tables)) {
	t.Parallel()
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) { test(t, New(t, driver)) })
	}
}

// Listener subscribes a listener and returns its id.
func (s *Tables) Listener(subscription store.Subscription, renames ...store.Rename) int {
	s.t.Helper()
	subscription.Formerly = append([]string{}, subscription.Formerly...)
	ids, err := s.Subscribe(s.t.Context(), []store.Subscription{subscription}, renames)
	require.NoError(s.t, err)
	return ids[0]
}

// Publish records an event, by default an Issued with a new id, and returns the ids of its rows.
func (s *Tables) Publish(e store.Entry) []int64 {
	s.t.Helper()
	e.EventID, e.Event, e.Version = cmp.Or(e.EventID, uuid.New()), cmp.Or(e.Event, Issued), 1
	if e.Payload == nil {
		e.Payload = []byte(`{}`)
	}
	before := s.Ints(`SELECT coalesce(max(id), 0) FROM {schema}.publication`)[0]
	_, err := s.Record(s.t.Context(), s.DB.DB, []store.Entry{e})
	require.NoError(s.t, err)
	return s.Ints(`SELECT id FROM {schema}.publication WHERE id > $1 ORDER BY listener`, before)
}

// One records an event with one row, Audit's, applies a SET clause to it if there is one, and returns its id.
func (s *Tables) One(key, set string) int64 {
	s.t.Helper()
	id := s.Publish(store.Entry{Event: Paid, Key: key})[0]
	if set != "" {
		s.Exec(`UPDATE {schema}.publication SET `+set+` WHERE id = $1`, id)
	}
	return id
}

// Many records n Issued events of one key for both listeners.
func (s *Tables) Many(n int, key string) {
	s.t.Helper()
	entries := make([]store.Entry, n)
	for i := range entries {
		entries[i] = store.Entry{EventID: uuid.New(), Event: Issued, Version: 1, Key: key, Payload: []byte(`{}`)}
	}
	_, err := s.Record(s.t.Context(), s.DB.DB, entries)
	require.NoError(s.t, err)
}

// Complete completes rows as an instance does, in the mode "archive", "mark" or "delete".
func (s *Tables) Complete(completion store.Completion, ids ...int64) {
	s.t.Helper()
	instance := rand.Int64()
	require.NoError(s.t, s.Enter(s.t.Context(), s.DB.DB, instance, time.Hour, nil))
	_, err := s.Settle(s.t.Context(), instance, store.Outcomes{Done: ids}, completion, time.Hour)
	require.NoError(s.t, err)
}

// Owed returns the ids of all incomplete rows.
func (s *Tables) Owed() []int64 {
	s.t.Helper()
	return s.Ints(`SELECT id FROM {schema}.publication WHERE completed_at IS NULL ORDER BY id`)
}

// SetClock puts the schema's clock ahead of the real one by an SQL interval.
func (s *Tables) SetClock(ahead string) {
	s.t.Helper()
	s.Exec(`CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql VOLATILE RETURN clock_timestamp() + interval '` + ahead + `'`)
}

// Lock returns an open transaction that has locked a row of a table.
func (s *Tables) Lock(table string, id int64) *sql.Tx {
	s.t.Helper()
	tx, err := s.DB.DB.BeginTx(s.t.Context(), nil)
	require.NoError(s.t, err)
	_, err = tx.ExecContext(s.t.Context(), s.SQL(`SELECT 1 FROM {schema}.`+table+` WHERE id = $1 FOR UPDATE`), id)
	require.NoError(s.t, err)
	return tx
}

// Exec runs a statement.
func (s *Tables) Exec(query string, args ...any) {
	s.t.Helper()
	_, err := s.DB.DB.ExecContext(s.t.Context(), s.SQL(query), args...)
	require.NoError(s.t, err)
}

// Ints runs a query of one column.
func (s *Tables) Ints(query string, args ...any) []int64 {
	s.t.Helper()
	ints, err := store.Collect(s.t.Context(), s.DB.DB, func(n *int64) []any { return []any{n} }, s.SQL(query), args...)
	require.NoError(s.t, err)
	return ints
}

// Counted returns a function that checks a call's count and error.
func Counted(t testing.TB, want int) func(int, error) {
	return func(got int, err error) {
		t.Helper()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}
