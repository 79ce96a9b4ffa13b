package archive_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const day = 24 * time.Hour

func onBothDrivers(t *testing.T, test func(*testing.T, *tables.Tables, *archive.Archive)) {
	tables.OnBothDrivers(t, func(t *testing.T, s *tables.Tables) { test(t, s, archive.New(s.DB, s.Schema)) })
}

func TestSearchAndPurgeCoverEveryCompletionMode(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		ctx, filter := t.Context(), registry.Filter{Key: "a"}
		var want []int64
		for _, mode := range []store.Completion{"mark", "archive", "mark", "archive"} {
			want = append(want, s.One("a", ""))
			s.Complete(mode, want[len(want)-1])
			s.Complete(mode, s.One("b", ""))
		}
		owed := s.One("a", "")

		rows, next, err := a.List(ctx, filter, registry.Page{Limit: 3, NewestFirst: true})
		require.NoError(t, err)
		rest, next, err := a.List(ctx, filter, registry.Page{After: next, NewestFirst: true})
		require.NoError(t, err)
		require.Empty(t, next)
		require.Len(t, rest, 1)
		require.Equal(t, want, []int64{rest[0].ID, rows[2].ID, rows[1].ID, rows[0].ID})

		_, err = a.Purge(ctx, registry.Filter{})
		require.ErrorIs(t, err, registry.ErrEmptyFilter)
		_, err = a.Purge(ctx, registry.Filter{States: []registry.State{registry.Dead}})
		require.ErrorIs(t, err, registry.ErrBadFilter)
		tables.Counted(t, 0)(a.Purge(ctx, registry.Filter{IDs: []int64{owed}}))
		tables.Counted(t, 0)(a.Purge(ctx, registry.Filter{OlderThan: day}))
		tables.Counted(t, 4)(a.Purge(ctx, filter, registry.DryRun()))
		tables.Counted(t, 8)(a.Count(ctx, registry.Filter{}))
		tables.Counted(t, 4)(a.Purge(ctx, filter))
		s.SetClock("2 days")
		tables.Counted(t, 4)(a.Purge(ctx, registry.Filter{OlderThan: day}))
		require.Equal(t, []int64{owed}, s.Owed())
	})
}

func TestRetentionCountsFromTheEndOfAPublication(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		ctx := t.Context()
		end := func(ids []int64) {
			s.Complete("archive", ids[0])
			s.Complete("mark", ids[1])
			tables.Counted(t, 1)(registry.New(s.DB, s.Schema).Discard(ctx, registry.Filter{IDs: ids[2:3]}, "test"))
		}
		for range 7 {
			s.One("a", "")
		}
		ids := s.Owed()
		end(ids[3:])
		s.SetClock("20 days")
		end(ids)
		s.SetClock("31 days")

		tables.Counted(t, 3)(a.Expire(ctx, 30*day))
		require.Equal(t, append(ids[:3:3], ids[6]),
			s.Ints(`SELECT id FROM {schema}.archive UNION SELECT id FROM {schema}.publication UNION SELECT id FROM {schema}.discarded ORDER BY id`))
		_, err := a.Expire(ctx, 0)
		require.ErrorIs(t, err, registry.ErrBadFilter)
	})
}

func TestInstancesThatExpireTogetherDeleteEachRowOnce(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	a := archive.New(s.DB, s.Schema)
	for range 2 {
		s.Many(2000, "")
		s.Complete("archive", s.Owed()...)
		s.SetClock("2 days") // so the first lot is old, and the second is not
	}
	var group errgroup.Group
	var deleted atomic.Int64
	for range 3 {
		group.Go(func() error {
			n, err := a.Expire(t.Context(), day)
			deleted.Add(int64(n))
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 4000, deleted.Load())
	tables.Counted(t, 4000)(a.Count(t.Context(), registry.Filter{}))
}

func TestAMergedListenerOwnsTheRowsOfBothItsNames(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		s.Complete("archive", s.Publish(store.Entry{})...)
		s.Listener(store.Subscription{Name: tables.Mail, Formerly: []string{tables.Audit}, Events: []string{tables.Issued}})
		rows, _, err := a.List(t.Context(), registry.Filter{Listener: tables.Audit}, registry.Page{})
		require.NoError(t, err)
		require.Len(t, rows, 2)
		require.Equal(t, []string{tables.Mail, tables.Mail}, []string{rows[0].Listener, rows[1].Listener})
	})
}
