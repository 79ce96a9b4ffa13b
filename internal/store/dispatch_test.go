package store_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/store"
)

const me = 1

// joined returns a store with one listener, which the instance me has joined.
func joined(t *testing.T) (*store.Store, []int) {
	s := store.New(pgtest.DB(t), pgtest.Schema(t))
	require.NoError(t, s.Migrate(t.Context()))
	ids, err := s.Subscribe(t.Context(), []store.Subscription{{Name: "a.b", Events: []string{"a.E"}}}, nil)
	require.NoError(t, err)
	require.NoError(t, s.Enter(t.Context(), s.DB.DB, me, time.Hour, ids))
	return s, ids
}

func TestABeatThatArrivesLateChangesNothing(t *testing.T) {
	s, ids := joined(t)
	beat := store.Beat{Instance: me, Number: 2, Lease: time.Hour, Staying: true, Listeners: ids, Keep: []store.Shards{0}}
	shares, err := s.Beat(t.Context(), s.DB.DB, beat)
	require.NoError(t, err)
	require.Equal(t, store.AllShards, shares[0].Shards)

	beat.Number, beat.Staying = 1, false
	_, err = s.Beat(t.Context(), s.DB.DB, beat)
	require.ErrorIs(t, err, store.ErrLeaseLost)
	var shards store.Shards
	require.NoError(t, s.DB.QueryRow(s.SQL(`SELECT shards FROM {schema}.member`)).Scan(&shards))
	require.Equal(t, store.AllShards, shards)
}

func TestReadsKeepToTheirRowsBytesAndSpanAndMissNothing(t *testing.T) {
	s, ids := joined(t)
	entries := make([]store.Entry, 10)
	for i := range entries {
		entries[i] = store.Entry{EventID: uuid.New(), Event: "a.E", Version: 1, Payload: make([]byte, 60), Metadata: "k=0123456789012345678901234567890123456"}
	}
	_, err := s.Record(t.Context(), s.DB.DB, entries)
	require.NoError(t, err)

	for _, w := range []store.Window{{Rows: 3, Bytes: 1e6, Span: 100}, {Rows: 100, Bytes: 250, Span: 100}, {Rows: 100, Bytes: 1e6, Span: 3}} {
		w.Listener, w.Shards = ids[0], store.AllShards
		var seen []int64
		for at := (store.Bookmark{}); at.Cursor != store.CaughtUp; {
			page, err := s.Read(t.Context(), me, w, at, nil)
			require.NoError(t, err)
			require.LessOrEqual(t, len(page.Rows), 3)
			for _, row := range page.Rows {
				seen = append(seen, row.ID)
			}
			at = page.Next
		}
		require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, seen)
	}
}

func TestTidyKeepsRewindsThatABookmarkMayNeed(t *testing.T) {
	s, _ := joined(t)
	_, err := s.DB.Exec(s.SQL(`INSERT INTO {schema}.rewind (listener, id, at) VALUES (1, 1, now() - interval '21 minutes'), (1, 2, now() - interval '19 minutes');
		INSERT INTO {schema}.throughput VALUES (now() - interval '25 hours', 1, 1, 3, 0), (now() - interval '23 hours', 1, 1, 4, 0)`))
	require.NoError(t, err)
	require.NoError(t, s.Tidy(t.Context()))
	var left []int
	require.NoError(t, s.DB.NewRaw(s.SQL(`SELECT id FROM {schema}.rewind UNION ALL SELECT completed FROM {schema}.throughput`)).Scan(t.Context(), &left))
	require.ElementsMatch(t, []int{2, 4}, left)
}
