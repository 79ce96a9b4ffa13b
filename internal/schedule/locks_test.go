package schedule_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
)

func TestStartDoesNotWaitForAnInstanceThatFrozeInASchedule(t *testing.T) {
	s := newSite(t, postgres.Pgdriver)
	s.stop(s.start(hourly()))
	s.clock("01:30")
	frozen, err := s.DB.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = frozen.Rollback() }()
	_, err = frozen.ExecContext(t.Context(), s.SQL(`UPDATE {schema}.schedule SET through = {schema}.clock()`))
	require.NoError(t, err)

	s.start(hourly())

	require.NoError(t, frozen.Rollback())
	s.expect("01:00")
}

func TestDroppingAlarmsTakesNoPredicateLockThatCouldFailAPublisher(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	s.stop(s.start(hourly()))
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	config.RuntimeParams["default_transaction_isolation"] = "serializable"
	db := bun.NewDB(stdlib.OpenDB(*config), pgdialect.New())
	defer db.Close()
	bus := modulith.New(db, modulith.Config{Schema: s.Schema, PublishOnly: true})
	require.NoError(t, bus.Start(t.Context()))
	defer s.stop(bus)

	// Predicate locks last as long as any serializable transaction that overlaps theirs.
	require.NoError(t, db.RunInTx(t.Context(), &sql.TxOptions{}, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.ExecContext(ctx, `SELECT 1`)
		s.aMinutePasses(bus)
		var locks int
		require.NoError(t, s.DB.DB.QueryRowContext(ctx, s.SQL(`SELECT count(*) FROM pg_locks JOIN pg_class c ON c.oid = relation
			WHERE mode = 'SIReadLock' AND relnamespace = '{schema}'::regnamespace AND relname LIKE 'publication%'`)).Scan(&locks))
		require.Zero(t, locks)
		return err
	}))
}
