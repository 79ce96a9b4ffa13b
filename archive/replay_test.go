package archive_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

const late = "reports.totals"

func owedTo(t *testing.T, s *tables.Tables, listener string) []registry.Publication {
	rows, _, err := registry.New(s.DB, s.Schema).List(t.Context(), registry.Filter{Listener: listener}, registry.Page{})
	require.NoError(t, err)
	return rows
}

func TestReplayFeedsALaterListenerEachOfItsEventsOnceInOrder(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		ctx := t.Context()
		var entries []store.Entry
		var rows [][]int64
		for _, key := range []string{"a", "", "b\x00", "a"} {
			entries = append(entries, store.Entry{EventID: uuid.New(), Key: key, Payload: []byte("\xff" + key), Metadata: "tenant=7"})
			rows = append(rows, s.Publish(entries[len(entries)-1]))
		}
		s.Complete("archive", rows[3][0], rows[3][1], rows[1][0], s.One("unwanted", ""))
		s.SetClock("1 hour")
		s.Complete("mark", rows[0][0], rows[0][1], rows[1][1], rows[2][1])
		target := s.Listener(store.Subscription{Name: late, Events: []string{tables.Issued}})

		tables.Counted(t, 4)(a.Replay(ctx, late, registry.Filter{}, registry.DryRun()))
		tables.Counted(t, 3)(a.Replay(ctx, late, registry.Filter{Listener: tables.Audit}, registry.DryRun()))
		require.Empty(t, owedTo(t, s, late))
		tables.Counted(t, 4)(a.Replay(ctx, " Reports.Totals", registry.Filter{}))
		tables.Counted(t, 0)(a.Replay(ctx, late, registry.Filter{}))

		shards := s.Ints(`SELECT shard FROM {schema}.publication WHERE listener = $1 ORDER BY id`, target)
		for i, row := range owedTo(t, s, late) {
			e := entries[i]
			require.Equal(t, []any{e.EventID, e.Key, e.Payload, "7"}, []any{row.EventID, row.Key, row.Payload, row.Metadata["tenant"]})
			require.EqualValues(t, store.Shard(e.Key, e.EventID), shards[i])
		}
		// The listener that is still owed an event gets only the others.
		tables.Counted(t, 3)(a.Replay(ctx, tables.Audit, registry.Filter{Event: tables.Issued}))
		_, err := a.Replay(ctx, late, registry.Filter{Event: tables.Paid})
		require.ErrorIs(t, err, registry.ErrNotSubscribed)
	})
}

func TestAnEventKeepsItsPlaceWhenOnlyItsReplayedRowsAreLeft(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		ctx := t.Context()
		var order []uuid.UUID
		var rows [][]int64
		for _, metadata := range []string{"", "tenant=7", "", "tenant=7", ""} {
			order = append(order, uuid.New())
			rows = append(rows, s.Publish(store.Entry{EventID: order[len(order)-1], Key: "k", Metadata: metadata}))
		}
		s.Complete("archive", s.Owed()...)
		s.Listener(store.Subscription{Name: late, Events: []string{tables.Issued}})
		for _, i := range []int{4, 3, 0, 1, 0} { // the last copies a copy
			tables.Counted(t, 1)(a.Replay(ctx, late, registry.Filter{EventID: order[i]}))
			s.Complete("mark", s.Owed()...)
			if i != 1 {
				_, err := a.Purge(ctx, registry.Filter{IDs: rows[i]})
				require.NoError(t, err)
			}
		}
		for _, ahead := range []string{"0", "1 hour"} {
			s.SetClock(ahead)
			tables.Counted(t, 5)(a.Replay(ctx, late, registry.Filter{}))
			for i, row := range owedTo(t, s, late) {
				require.Equal(t, order[i], row.EventID)
				require.Len(t, row.Metadata, i%2)
			}
			s.Complete("delete", s.Owed()...)
		}
	})
}

func TestReplayKeepsARoutesKeyToItsTopic(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, a *archive.Archive) {
		const topic = "externalize.invoices"
		id, routed := uuid.New(), s.Listener(store.Subscription{Name: topic, Events: []string{tables.Issued}})
		s.Publish(store.Entry{EventID: id, Key: "routed", Only: routed})
		s.Publish(store.Entry{EventID: id, Key: "own", Skip: []int{routed}})
		s.Complete("archive", s.Owed()...)
		s.Listener(store.Subscription{Name: late, Events: []string{tables.Issued}})
		for listener, key := range map[string]string{topic: "routed", late: "own"} {
			tables.Counted(t, 1)(a.Replay(t.Context(), listener, registry.Filter{}))
			require.Equal(t, key, owedTo(t, s, listener)[0].Key)
		}
	})
}

func TestReplayIsOncePerEventAcrossBatchesWhileItsRowsComplete(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]string{"recent": "0", "old": "1 hour"} {
		t.Run(name, func(t *testing.T) {
			s := tables.New(t, postgres.Pgx)
			s.One("shifts the batches, so that they part the two rows of an event", "")
			s.Many(1500, "a")
			s.Complete("archive", s.Owed()...)
			s.SetClock(ahead)
			target := s.Listener(store.Subscription{Name: late, Events: []string{tables.Issued, tables.Paid}})

			complete := registry.Progress(func(int) { s.Complete("archive", s.Owed()...) })
			tables.Counted(t, 1501)(archive.New(s.DB, s.Schema).Replay(t.Context(), late, registry.Filter{}, complete))
			const order = `SELECT hashtext(event_id::text) FROM {schema}.archive WHERE listener = $1 ORDER BY id`
			require.Equal(t, s.Ints(order, 1), s.Ints(order, target))
		})
	}
}

func TestReplaysThatRunTogetherDoNotDouble(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	s.Many(1500, "a")
	s.Complete("archive", s.Owed()...)
	var group errgroup.Group
	for range 3 {
		group.Go(func() error {
			_, err := archive.New(s.DB, s.Schema).Replay(t.Context(), tables.Mail, registry.Filter{})
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Len(t, s.Owed(), 1500)
}
