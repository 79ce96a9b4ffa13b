package store_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

func anyBytes() *rapid.Generator[string] {
	return rapid.OneOf(rapid.StringOf(rapid.RuneFrom([]rune(`"\'{},?$1-NUL x`+"\x00"))),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
}

func TestAnyBytesSurviveRecordingAndReadingOnBothDrivers(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		ctx, s := t.Context(), store.New(pgtest.Open(t, driver), pgtest.Schema(t))
		require.NoError(t, s.Migrate(ctx))
		ids, err := s.Subscribe(ctx, []store.Subscription{{Name: "a.b", Events: []string{"a.E"}}}, nil)
		require.NoError(t, err)
		require.NoError(t, s.Enter(ctx, s.DB.DB, 1, 1e12, ids))
		window, at := store.Window{Listener: ids[0], Shards: store.AllShards, Rows: 100, Bytes: 1 << 20, Span: 1000}, store.Bookmark{}

		rapid.Check(t, func(t *rapid.T) {
			metadata := rapid.MapOfN(anyBytes(), anyBytes(), 1, 3).Draw(t, "metadata")
			entries := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) store.Entry {
				return store.Entry{
					EventID: uuid.New(), Event: "a.E", Version: 1, Key: anyBytes().Draw(t, "key"),
					Payload: []byte(anyBytes().Draw(t, "payload")), Metadata: store.WithOptionalFields(store.EncodeMetadata(metadata), "a&b"),
				}
			}), 1, 3).Draw(t, "entries")
			_, err := s.Record(ctx, s.DB.DB, entries)
			require.NoError(t, err)
			page, err := s.Read(ctx, 1, window, at, nil)
			require.NoError(t, err)
			at = page.Next
			require.Len(t, page.Rows, len(entries))
			for i, row := range page.Rows {
				got, optional := store.DecodeMetadata(row.Metadata)
				require.Equal(t, []any{entries[i].EventID, entries[i].Key, string(entries[i].Payload), metadata, "a&b"},
					[]any{row.EventID, row.Key, string(row.Payload), got, optional})
			}
		})
	}
}

func TestShardsAreStableAndEven(t *testing.T) {
	require.Equal(t, []int{55, 25}, []int{store.Shard("1", uuid.Nil), store.Shard("customer-42", uuid.Nil)}, "they are part of the stored format")
	var keys [64]int
	for i := range 64000 {
		keys[store.Shard(fmt.Sprint(i), uuid.Nil)]++
	}
	for _, n := range keys {
		require.InDelta(t, 1000, n, 150)
	}
}
