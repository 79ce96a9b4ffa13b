package search_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/store"
)

// onPgdriver returns a store on a pool of one connection with the given read timeout.
func onPgdriver(t *testing.T, readTimeout time.Duration) *store.Store {
	db := sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(pgtest.URL(t)), pgdriver.WithReadTimeout(readTimeout)))
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return store.New(bun.NewDB(db, pgdialect.New()), "")
}

func TestAStatementOutlastsPgdriversReadTimeoutAndTheApplicationsDoesNot(t *testing.T) {
	t.Parallel()
	s := onPgdriver(t, 3*time.Second)

	n, err := search.Value[int](t.Context(), s, search.ByAnyMeans, search.Q(`SELECT 7 FROM pg_sleep(3.5)`))
	require.NoError(t, err)
	require.Equal(t, 7, n)

	_, err = s.DB.ExecContext(t.Context(), `SELECT pg_sleep(10)`)
	require.ErrorContains(t, err, "i/o timeout")
}

func TestCancellingEndsTheWaitForAStatement(t *testing.T) {
	tables.OnBothDrivers(t, func(t *testing.T, s *tables.Tables) {
		id := s.One("", "")
		lock := s.Lock("publication", id)
		defer func() { _ = lock.Rollback() }()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() {
			_, err := search.Value[int64](ctx, s.Store, search.ByIndex, search.Q(`SELECT id FROM {schema}.publication FOR UPDATE`))
			ended <- err
		}()
		require.Eventually(t, func() bool {
			return len(s.Ints(`SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%{name}%'`)) > 0
		}, time.Minute, 10*time.Millisecond)

		cancel()

		err := <-ended
		require.ErrorIs(t, err, context.Canceled)
		require.NotContains(t, err.Error(), "timeout", "the driver's read timeout ended it")
		require.Equal(t, []int64{id}, s.Owed(), "the pool still works")
	})
}
