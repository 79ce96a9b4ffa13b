package store_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestInstancesThatMigrateTogetherMigrateOnce(t *testing.T) {
	schema := pgtest.Schema(t)
	var group errgroup.Group
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver, postgres.Pgx, postgres.Pgdriver} {
		s := store.New(pgtest.Open(t, driver), schema)
		group.Go(func() error { return s.Migrate(t.Context()) })
	}
	require.NoError(t, group.Wait())

	s := store.New(pgtest.DB(t), schema)
	var applied int
	require.NoError(t, s.DB.QueryRow(s.SQL(`SELECT count(*) FROM {schema}.migration`)).Scan(&applied))
	require.Equal(t, store.Version, applied)
}

func TestAStartOnPgdriverOutwaitsAnotherInstancesLongMigrationAndMerge(t *testing.T) {
	db := sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(pgtest.URL(t)), pgdriver.WithReadTimeout(3*time.Second)))
	t.Cleanup(func() { _ = db.Close() })
	s, other := store.New(bun.NewDB(db, pgdialect.New()), pgtest.Schema(t)), pgtest.DB(t)
	for lock, step := range []func() error{
		func() error { return s.Migrate(t.Context()) },
		func() error { _, err := s.Subscribe(t.Context(), nil, nil); return err },
	} {
		tx, err := other.Begin()
		require.NoError(t, err)
		_, err = tx.Exec(s.SQL(`SELECT pg_advisory_xact_lock(hashtext('{schema}'), ?)`), lock)
		require.NoError(t, err)
		time.AfterFunc(3500*time.Millisecond, func() { _ = tx.Rollback() })
		require.NoError(t, step())
	}
}

func TestThePrintedScriptMigratesLikeTheLibrary(t *testing.T) {
	s := store.New(pgtest.DB(t), pgtest.Schema(t))
	require.ErrorIs(t, s.Check(t.Context()), store.ErrSchemaTooOld)
	script, err := s.DDL(0)
	require.NoError(t, err)
	_, err = s.DB.DB.ExecContext(t.Context(), script)
	require.NoError(t, err)
	require.NoError(t, s.Check(t.Context()))
}

func TestASchemaNameThatIsNotPlainIsRefused(t *testing.T) {
	for _, name := range []string{`a"b`, "a'b", "a?", "$1", "a--b", "pg_x", "a b", "a;DROP"} {
		require.ErrorContains(t, store.New(pgtest.DB(t), name).Migrate(t.Context()), "letters, digits", name)
	}
}
