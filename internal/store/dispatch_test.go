package store_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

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

func TestAReadReturnsEveryFieldAsItWasRecorded(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	s, ids := joined(t)
	ctx, at := t.Context(), store.Bookmark{}
	text := rapid.Map(rapid.String(), store.CleanText)
	entry := rapid.Custom(func(t *rapid.T) store.Entry {
		return store.Entry{
			EventID: uuid.UUID(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "id")), Event: "a.E", Version: int(rapid.Int32().Draw(t, "version")),
			Key: string(rapid.SliceOf(rapid.Byte()).Draw(t, "key")), Payload: append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "payload")...),
			Metadata: text.Draw(t, "metadata"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(entry, 1, 4).Draw(t, "entries")
		receipts, err := s.Record(ctx, s.DB.DB, entries)
		require.NoError(t, err)
		page, err := s.Read(ctx, me, store.Window{Listener: ids[0], Shards: receipts[0].Shards, Rows: 10, Bytes: 1e6, Span: 100}, at, nil)
		require.NoError(t, err)
		at = page.Next
		require.Len(t, page.Rows, len(entries))
		for i, p := range page.Rows {
			require.Equal(t, entries[i], store.Entry{EventID: p.EventID, Event: p.Event, Version: p.Version, Key: p.Key, Payload: p.Payload, Metadata: p.Metadata})
			var stored time.Time
			require.NoError(t, s.DB.QueryRow(s.SQL(`SELECT published_at FROM {schema}.publication WHERE id = ?`), p.ID).Scan(&stored))
			require.True(t, stored.Equal(p.PublishedAt))
		}
	})
}

func TestAReadAwaitsACommitForAMoment(t *testing.T) {
	s, ids := joined(t)
	for n := 1; n <= 2; n++ {
		tx, err := s.DB.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		receipts, err := s.Record(t.Context(), tx, slices.Repeat([]store.Entry{{EventID: uuid.New(), Event: "a.E"}}, n))
		require.NoError(t, err)
		read := func() (store.Page, error) {
			window := store.Window{Listener: ids[0], Shards: store.AllShards, Rows: 10, Bytes: 1e6, Span: 100, After: receipts[0].XID}
			return s.Read(t.Context(), me, window, store.Bookmark{}, nil)
		}
		page, err := read()
		require.NoError(t, err)
		require.False(t, page.Seen.Finished(receipts[0].XID))

		_, err = s.DB.Exec(s.SQL(`ALTER FUNCTION {schema}.await SET lock_timeout = 0`))
		require.NoError(t, err)
		var reading errgroup.Group
		reading.Go(func() (err error) { page, err = read(); return err })
		require.Eventually(t, func() bool {
			var waits bool
			return tx.QueryRow(`SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))`).Scan(&waits) == nil && waits
		}, 2*time.Minute, 10*time.Millisecond)
		require.NoError(t, tx.Commit())
		require.NoError(t, reading.Wait())
		require.Len(t, page.Rows, n)
		require.True(t, page.Seen.Finished(receipts[0].XID))

		_, err = s.DB.Exec(s.SQL(`ALTER FUNCTION {schema}.await SET lock_timeout = '5ms'; DELETE FROM {schema}.publication`))
		require.NoError(t, err)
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

func TestLeavingEndsTheSessionOfAClaimedConnection(t *testing.T) {
	s, _ := joined(t)
	const instance = 7_140_925_368_001 // no other test's, as the claim is on the whole database
	claimed := s.ClaimConn(t.Context(), instance, time.Hour)
	require.NotNil(t, claimed)
	defer claimed.Break()
	tx, err := claimed.Conn.Conn.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	other, err := s.DB.DB.Conn(t.Context())
	require.NoError(t, err)
	defer other.Close()

	left, err := s.Leave(t.Context(), other, instance)

	require.NoError(t, err)
	require.True(t, left)
	require.Eventually(t, func() bool { _, err := tx.Exec(`SELECT`); return err != nil }, 2*time.Minute, 10*time.Millisecond)
}
