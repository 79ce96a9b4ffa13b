package search_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestWalkingALargeTableFindsWhatOneQueryDoes(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "25"))
	s, ctx := tables.New(t, postgres.Pgx), t.Context()
	// Too many incomplete rows for one window, with gaps among the ids. Times are up to a few seconds out of order.
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	s.Exec(`INSERT INTO {schema}.publication (id, published_at, event_id, listener, version, shard, event, key, payload) OVERRIDING SYSTEM VALUE
		SELECT n + n / 7000 * 1e10, $1::timestamptz + (n - n % 7) * interval '1 second', gen_random_uuid(), 1 + n / 3 % 2, 1, 0, 'e', int4send(n % 251), ''
		FROM generate_series(1, 30000) n`, start)
	s.Complete("archive", s.Ints(`SELECT id FROM {schema}.publication WHERE id % 8 = 0`)...)
	s.Complete("mark", s.Ints(`SELECT id FROM {schema}.publication WHERE id % 8 = 1`)...)

	rapid.Check(t, func(t *rapid.T) {
		source, from := search.Incomplete(), `publication WHERE completed_at IS NULL`
		if rapid.Bool().Draw(t, "completed") {
			source, from = search.Completed(), `completed WHERE true`
		}
		filter := search.Filter{Before: start.Add(time.Duration(30_100-rapid.IntRange(0, 30_000).Draw(t, "seconds")) * time.Second)}
		if rapid.Bool().Draw(t, "by key") {
			filter.Key, from = "\x00\x00\x00\x05", from+` AND key = int4send(5)`
		}
		if rapid.Bool().Draw(t, "by listener") {
			filter.Listener, from = tables.Mail, from+` AND listener = 2`
		}
		want := s.Ints(`SELECT id FROM {schema}.`+from+` AND published_at < $1 ORDER BY id`, filter.Before)

		sel, err := search.Select(ctx, s.Store, source, filter)
		require.NoError(t, err)
		var got []int64
		require.NoError(t, sel.Batches(ctx, search.OldestFirst, func(ids []int64) error {
			got = append(got, ids...)
			return nil
		}))
		require.Equal(t, want, got)

		page := search.Page{
			Limit: len(want)/20 + 10, NewestFirst: rapid.Bool().Draw(t, "newest first"), Patience: time.Duration(rapid.IntRange(0, 1).Draw(t, "patience")),
		}
		if page.NewestFirst {
			slices.Reverse(want)
		}
		got = nil
		for more := true; more && len(got) < 2500; more = page.After != "" {
			var rows []search.Row
			rows, page.After, err = search.List[search.Row](ctx, s.Store, source, filter, page)
			require.NoError(t, err)
			for _, row := range rows {
				got = append(got, row.ID)
			}
		}
		if page.After != "" {
			want = want[:len(got)]
		}
		require.Equal(t, want, got)
	})
}
