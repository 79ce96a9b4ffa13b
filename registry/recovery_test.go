package registry_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

func TestResubmitMakesDueOnlyWhatWaitsForIt(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx := t.Context()
		want := []int64{
			s.One("a", failed+`, pinned_by = 7`),
			s.One("b", `hold = 'unknown'`),
			s.One("c", `hold = 'error', due_at = now() + interval '1 hour'`),
		}
		s.One("d", "")
		s.One("e", `hold = 'error', due_at = now() - interval '1 hour'`)
		s.One("f", `hold = 'asked', due_at = now() + interval '1 hour'`)
		s.One("g", `hold = 'handover'`)
		byState, byID := s.One("h", dead), s.One("i", dead)

		tables.Counted(t, 0)(r.Resubmit(ctx, registry.Filter{OlderThan: time.Hour}))
		tables.Counted(t, 3)(r.Resubmit(ctx, registry.Filter{}, registry.DryRun()))
		tables.Counted(t, 3)(r.Resubmit(ctx, registry.Filter{}))
		tables.Counted(t, 0)(r.Resubmit(ctx, registry.Filter{}))
		const due = `SELECT id FROM {schema}.publication WHERE due_at BETWEEN now() - interval '30 minutes' AND now() AND state = 'pending' AND hold IS NOT NULL`
		require.Equal(t, want, s.Ints(due+` ORDER BY id`))
		require.Equal(t, want[:1], s.Ints(due+` AND pinned_by = 7 AND first_failed_at IS NOT NULL`))

		tables.Counted(t, 1)(r.Resubmit(ctx, registry.Filter{IDs: []int64{byID, byState - 1, byState - 2, byState - 4}}))
		tables.Counted(t, 1)(r.Resubmit(ctx, registry.Filter{States: []registry.State{registry.Dead}}))
		require.Equal(t, []int64{byState, byID}, s.Ints(due+` AND attempts = 9 AND first_failed_at IS NULL ORDER BY id`))
	})
}

func TestARowThatFailsAgainDuringResubmitIsTakenOnce(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	s.Many(1500, "")
	failAll := func(int) { s.Exec(`UPDATE {schema}.publication SET due_at = NULL, ` + failed) }
	failAll(0)
	tables.Counted(t, 3000)(registry.New(s.DB, s.Schema).Resubmit(t.Context(), registry.Filter{}, registry.Progress(failAll)))
}

func TestDiscardRecordsRowsAndTellsTheirOwners(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx, filter := t.Context(), registry.Filter{Key: "a"}
		kept, first := s.One("b", ""), s.Publish(store.Entry{Key: "a"})
		s.Publish(store.Entry{Key: "a"})
		s.Complete("mark", s.One("a", ""))

		_, err := r.Discard(ctx, registry.Filter{}, "all")
		require.ErrorIs(t, err, registry.ErrEmptyFilter)
		_, err = r.Discard(ctx, filter, " \n")
		require.ErrorIs(t, err, registry.ErrNoReason)
		tables.Counted(t, 0)(r.Discard(ctx, registry.Filter{IDs: []int64{}}, "none"))
		tables.Counted(t, 4)(r.Discard(ctx, filter, "trial", registry.DryRun()))
		require.Len(t, s.Owed(), 5)

		tables.Counted(t, 4)(r.Discard(ctx, filter, "it's \x00 ? $1"))
		require.Equal(t, []int64{kept}, s.Owed())
		require.Equal(t, first, s.Ints(`SELECT id FROM {schema}.rewind WHERE forget ORDER BY listener`))
		row, err := r.Get(ctx, first[0])
		require.NoError(t, err)
		require.Equal(t, "it's \uFFFD ? $1", row.Reason)
		require.NotEmpty(t, row.DiscardedBy)
	})
}

func TestDiscardWaitsForALockedRow(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		s.One("a", "")
		lock := s.Lock("publication", s.One("a", ""))
		var reports []int
		tables.Counted(t, 2)(r.Discard(t.Context(), registry.Filter{Key: "a"}, "test", registry.Progress(func(done int) {
			if reports = append(reports, done); len(reports) == 2 {
				require.NoError(t, lock.Rollback())
			}
		})))
		require.Equal(t, []int{1, 1}, reports[:2])
	})
}

func TestAKeyStaysHeldUntilAllOfItIsDiscarded(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	head := s.One("a", dead)
	s.Many(1500, "a")
	batches := 0
	tables.Counted(t, 3001)(registry.New(s.DB, s.Schema).Discard(t.Context(), registry.Filter{Key: "a"}, "test", registry.Progress(func(int) {
		if batches++; len(s.Owed()) > 0 {
			require.Equal(t, head, s.Owed()[0])
		}
	})))
	require.Equal(t, 2, batches)
}

func TestConcurrentBulkWorkTakesEachRowOnce(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	r := registry.New(s.DB, s.Schema)
	s.Many(2500, "a")
	s.Exec(`UPDATE {schema}.publication SET ` + failed)
	var group errgroup.Group
	var discarded atomic.Int64
	for range 3 {
		group.Go(func() error {
			_, err := r.Resubmit(t.Context(), registry.Filter{})
			return err
		})
		group.Go(func() error {
			n, err := r.Discard(t.Context(), registry.Filter{Key: "a"}, "test")
			discarded.Add(int64(n))
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 5000, discarded.Load())
	require.Empty(t, s.Owed())
}

func TestRetireEndsSubscriptionsAndKeepsRows(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx := t.Context()
		audit := s.Listener(store.Subscription{Name: tables.Audit, Events: []string{tables.Paid}}, store.Rename{Former: "billing.Settled", Name: tables.Paid})
		s.Publish(store.Entry{})
		s.One("a", "")
		require.NoError(t, s.Enter(ctx, s.DB.DB, 1, time.Hour, []int{audit}))

		_, err := r.Retire(ctx, tables.Audit)
		require.ErrorIs(t, err, registry.ErrListenerRunning)
		_, err = r.Retire(ctx, tables.Mail, tables.Issued, tables.Paid)
		require.ErrorIs(t, err, registry.ErrNotSubscribed)

		want := registry.Retirement{Listener: tables.Audit, Events: []string{tables.Paid, "billing.Settled"}, Incomplete: 1}
		preview, err := r.PreviewRetire(ctx, "Audit.Record", "billing.settled")
		require.NoError(t, err)
		require.Equal(t, want, preview)
		done, err := r.Retire(ctx, tables.Audit, tables.Paid)
		require.NoError(t, err)
		require.Equal(t, want, done)
		require.Empty(t, s.Publish(store.Entry{Event: "billing.Settled"}))
		tables.Counted(t, 1)(r.Count(ctx, registry.Filter{Event: "billing.invoicePAID"}))

		s.Exec(`UPDATE {schema}.instance SET until = now()`)
		done, err = r.Retire(ctx, tables.Audit)
		require.NoError(t, err)
		require.Equal(t, registry.Retirement{Listener: tables.Audit, Events: []string{tables.Issued}, Incomplete: 2}, done)
		require.Len(t, s.Publish(store.Entry{}), 1)
	})
}
