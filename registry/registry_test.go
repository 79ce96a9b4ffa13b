package registry_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// SET clauses for held rows.
const (
	failed = `hold = 'error', state = 'failed', attempts = 4, last_error = 'no stock', first_failed_at = now(), last_failed_at = now()`
	dead   = `hold = 'error', state = 'dead', attempts = 9, last_error = 'no such account', first_failed_at = now()`
)

func onBothDrivers(t *testing.T, test func(*testing.T, *tables.Tables, *registry.Registry)) {
	tables.OnBothDrivers(t, func(t *testing.T, s *tables.Tables) { test(t, s, registry.New(s.DB, s.Schema)) })
}

// listed returns the ids on all pages.
func listed(t *testing.T, r *registry.Registry, filter registry.Filter, page registry.Page) (ids []int64) {
	t.Helper()
	for {
		rows, next, err := r.List(t.Context(), filter, page)
		require.NoError(t, err)
		for _, row := range rows {
			ids = append(ids, row.ID)
		}
		if page.After = next; next == "" {
			return ids
		}
	}
}

func TestAMissingSchemaIsNamedAndCanBeMigrated(t *testing.T) {
	t.Parallel()
	r := registry.New(pgtest.DB(t), pgtest.Schema(t))
	_, err := r.Count(t.Context(), registry.Filter{})
	require.ErrorIs(t, err, registry.ErrSchemaTooOld)
	require.NoError(t, r.Migrate(t.Context()))
	require.NoError(t, r.Check(t.Context()))
	tables.Counted(t, 0)(r.Count(t.Context(), registry.Filter{}))

	script, err := registry.DDL("My-Shop")
	require.NoError(t, err)
	require.Contains(t, script, `CREATE TABLE "My-Shop".publication`)
}

func TestEachFieldOfAFilterSelects(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		const odd = "k\x00'?$1\xff"
		event := uuid.New()
		old := s.Publish(store.Entry{EventID: event, Key: odd})
		s.SetClock("2 hours")
		bad, worse := s.One("a", failed), s.One("b", dead)
		s.Complete("mark", s.One(odd, ""))
		for name, c := range map[string]struct {
			filter registry.Filter
			want   []int64
		}{
			"nothing":        {registry.Filter{}, append(old[:2:2], bad, worse)},
			"listener":       {registry.Filter{Listener: " MAIL.send "}, old[1:]},
			"event":          {registry.Filter{Event: " billing.invoicepaid"}, []int64{bad, worse}},
			"unknown event":  {registry.Filter{Event: "billing.'?\x00"}, nil},
			"blank event":    {registry.Filter{Event: " "}, nil},
			"key":            {registry.Filter{Key: odd}, old},
			"event id":       {registry.Filter{EventID: event}, old},
			"ids":            {registry.Filter{IDs: []int64{bad, -1, 999}}, []int64{bad}},
			"no ids":         {registry.Filter{IDs: []int64{}}, nil},
			"states":         {registry.Filter{States: []registry.State{"Dead", registry.Failed}}, []int64{bad, worse}},
			"no states":      {registry.Filter{States: []registry.State{}}, nil},
			"age":            {registry.Filter{OlderThan: time.Hour}, old},
			"time":           {registry.Filter{Before: time.Now().Add(time.Hour)}, old},
			"several fields": {registry.Filter{Listener: tables.Audit, Key: odd, OlderThan: time.Hour}, old[:1]},
		} {
			require.ElementsMatch(t, c.want, listed(t, r, c.filter, registry.Page{}), name)
			tables.Counted(t, len(c.want))(r.Count(t.Context(), c.filter))
		}
		for _, filter := range []registry.Filter{{OlderThan: -time.Second}, {States: []registry.State{registry.Completed}}} {
			_, err := r.Count(t.Context(), filter)
			require.ErrorIs(t, err, registry.ErrBadFilter)
		}
	})
}

func TestNamesMayBeFormerOnesAndMistakesGetSuggestions(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx := t.Context()
		s.Publish(store.Entry{})
		s.Listener(store.Subscription{Name: "mail.deliver", Formerly: []string{tables.Mail}, Events: []string{"billing.Billed"}},
			store.Rename{Former: tables.Issued, Name: "billing.Billed"})
		s.Publish(store.Entry{Event: "billing.Billed"})
		for _, event := range []string{tables.Issued, "BILLING.billed"} {
			tables.Counted(t, 2)(r.Count(ctx, registry.Filter{Listener: tables.Mail, Event: event}))
		}

		var unknown *registry.UnknownListenerError
		_, err := r.Count(ctx, registry.Filter{Listener: "audit.recrod"})
		require.ErrorAs(t, err, &unknown)
		require.Equal(t, []string{tables.Audit}, unknown.Near)
		_, err = r.Count(ctx, registry.Filter{Listener: " "})
		require.ErrorAs(t, err, &unknown)

		known, near, err := r.NearEvents(ctx, "InvoicePayd")
		require.NoError(t, err)
		require.False(t, known)
		require.Equal(t, []string{tables.Paid}, near)

		s.Listener(store.Subscription{Name: "audit.Record", Events: []string{"billing.BILLED"}})
		tables.Counted(t, 2)(r.Count(ctx, registry.Filter{Listener: tables.Audit}))
		_, err = r.Count(ctx, registry.Filter{Listener: "AUDIT.RECORD"})
		require.ErrorAs(t, err, &unknown)
		require.Equal(t, []string{"audit.Record", tables.Audit}, unknown.Near)
		_, err = r.Count(ctx, registry.Filter{Event: "billing.billed"})
		require.ErrorIs(t, err, registry.ErrBadFilter)
	})
}

func TestAPageOfLargePayloadsEndsEarly(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		s.One("", `payload = convert_to(repeat('x', 5 << 20), 'UTF8')`)
		s.One("", "")
		rows, next, err := r.List(t.Context(), registry.Filter{}, registry.Page{})
		require.NoError(t, err)
		require.Len(t, rows, 1)
		require.Len(t, rows[0].Payload, 5<<20)
		require.Equal(t, s.Owed()[1:], listed(t, r, registry.Filter{}, registry.Page{After: next}))

		for _, page := range []registry.Page{{After: "x"}, {After: "-1"}, {Limit: -1}} {
			_, _, err = r.List(t.Context(), registry.Filter{}, page)
			require.ErrorIs(t, err, registry.ErrBadFilter)
		}
	})
}

func TestAnEventShowsEachListenersOutcome(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx, event, payload := t.Context(), uuid.New(), []byte("\x00\xff?")
		s.Listener(store.Subscription{Name: "c", Events: []string{tables.Issued}})
		s.Listener(store.Subscription{Name: "d", Events: []string{tables.Issued}})
		ids := s.Publish(store.Entry{EventID: event, Key: "7", Payload: payload, Metadata: store.EncodeMetadata(map[string]string{"tenant": "a&b"})})
		s.Publish(store.Entry{})
		s.Exec(`UPDATE {schema}.publication SET ` + failed)
		s.Complete("archive", ids[1])
		s.Complete("mark", ids[2])
		tables.Counted(t, 1)(r.Discard(ctx, registry.Filter{IDs: ids[3:]}, " test order "))

		outcomes, err := r.Outcomes(ctx, event)
		require.NoError(t, err)
		states := map[string]registry.State{}
		for _, outcome := range outcomes {
			states[outcome.Listener] = outcome.State
			whole, err := r.Get(ctx, outcome.ID)
			require.NoError(t, err)
			require.Equal(t, payload, whole.Payload)
			require.Equal(t, map[string]string{"tenant": "a&b"}, whole.Metadata)
			require.Equal(t, 4, whole.Attempts)
			require.Equal(t, whole.State == registry.Completed, !whole.CompletedAt.IsZero())
			whole.Payload = nil
			require.Equal(t, whole, outcome)
		}
		require.Equal(t, map[string]registry.State{tables.Audit: "failed", tables.Mail: "completed", "c": "completed", "d": "discarded"}, states)

		discarded, _, err := r.Discarded(ctx, registry.Filter{Key: "7"}, registry.Page{})
		require.NoError(t, err)
		require.Len(t, discarded, 1)
		require.Equal(t, []string{"test order", "no stock"}, []string{discarded[0].Reason, discarded[0].LastError})

		_, err = r.Get(ctx, 999)
		require.ErrorIs(t, err, registry.ErrNotFound)
		_, err = r.Outcomes(ctx, uuid.Nil)
		require.ErrorIs(t, err, registry.ErrNotFound)
	})
}

func TestDelayedEventsAreListedSoonestFirst(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		at := time.Date(2100, 1, 1, 0, 0, 0, 1000, time.UTC)
		for i, key := range []string{"c", "a", "b"} {
			due := store.Due{At: at, After: []time.Duration{time.Hour, 0, 0}[i]}
			require.NoError(t, s.Delay(t.Context(), s.DB.DB, store.Entry{EventID: uuid.New(), Event: tables.Paid, Key: key}, due))
		}
		page := registry.Page{Limit: 1}
		for _, key := range []string{"a", "b", "c"} {
			events, next, err := r.Delayed(t.Context(), registry.Filter{Event: tables.Paid}, page)
			require.NoError(t, err)
			require.Equal(t, key, events[0].Key)
			require.Equal(t, key == "c", next == "")
			page.After = next
		}
		_, _, err := r.Delayed(t.Context(), registry.Filter{OlderThan: time.Hour}, registry.Page{})
		require.ErrorIs(t, err, registry.ErrBadFilter)
	})
}

func TestStatsShowBacklogsAndWhoRunsThem(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		ctx := t.Context()
		s.One("a", "")
		s.One("b", failed)
		s.One("c", dead)
		s.One("d", `hold = 'unknown'`)
		s.Complete("mark", s.One("e", `published_at = now() - interval '1 year'`))
		s.SetClock("1 day")
		require.NoError(t, s.Enter(ctx, s.DB.DB, 1, time.Hour, []int{1}))
		require.NoError(t, s.Enter(ctx, s.DB.DB, 2, -time.Hour, []int{1}))

		stats, err := r.Stats(ctx)
		require.NoError(t, err)
		require.InDelta(t, 24, stats[0].OldestAge.Hours(), 0.5)
		require.WithinDuration(t, time.Now(), stats[0].LastRunAt, 30*time.Minute)
		stats[0].OldestAge, stats[0].LastRunAt = 0, time.Time{}
		require.Equal(t, []registry.ListenerStats{
			{Listener: tables.Audit, Events: []string{tables.Issued, tables.Paid}, Pending: 2, Failed: 1, Dead: 1, Unknown: 1, Instances: 1},
			{Listener: tables.Mail, Events: []string{tables.Issued}},
		}, stats)
	})
}

func TestThroughputAddsUpInstancesAndFillsQuietMinutes(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		s.Exec(`INSERT INTO {schema}.throughput SELECT date_bin('1 minute', now(), 'epoch') - ago * interval '1 minute', i, l, 10 * l, l
			FROM unnest('{5, 90}'::int[]) ago, generate_series(1, 2) i, generate_series(1, 2) l`)
		for listener, want := range map[string][][2]int{"": {{60, 6}}, tables.Mail: {{40, 4}}} {
			minutes, err := r.Throughput(t.Context(), listener, time.Hour)
			require.NoError(t, err)
			require.Len(t, minutes, 60)
			require.Equal(t, 59*time.Minute, minutes[59].Start.Sub(minutes[0].Start))
			var busy [][2]int
			for _, m := range minutes {
				if m.Completed > 0 {
					busy = append(busy, [2]int{m.Completed, m.Failed})
				}
			}
			require.Equal(t, want, busy)
		}
	})
}

func TestBlockedListsEachHeldKeyOnceWithThoseBehindIt(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		b, a := s.One("b\x00", dead), s.One("a", failed)
		s.One("a", failed)
		s.Publish(store.Entry{Key: "a"}) // the other listener's row waits for nothing
		s.Complete("mark", s.One("a", ""))
		s.One("moving", `hold = 'handover'`)
		s.One("", failed)
		s.One("free", "")

		first, next, err := r.Blocked(t.Context(), registry.Filter{}, registry.Page{Limit: 1})
		require.NoError(t, err)
		require.Equal(t, []any{a, "no stock", 2}, []any{first[0].Head.ID, first[0].Head.LastError, first[0].Waiting})
		rest, next, err := r.Blocked(t.Context(), registry.Filter{}, registry.Page{After: next})
		require.NoError(t, err)
		require.Len(t, rest, 1)
		require.Equal(t, []any{b, 0, ""}, []any{rest[0].Head.ID, rest[0].Waiting, next})

		onlyDead, _, err := r.Blocked(t.Context(), registry.Filter{Listener: tables.Audit, States: []registry.State{registry.Dead}}, registry.Page{})
		require.NoError(t, err)
		require.Equal(t, rest, onlyDead)
	})
}

func TestAListGoesOnWhenAllOfAPageCompletesBeforeItIsRead(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	first, second := s.One("a", ""), s.One("b", "")
	// Finding the ids needs no listener's name, and reading the rows does.
	completer := s.Lock("publication", first)
	defer func() { _ = completer.Rollback() }()
	_, err := completer.ExecContext(t.Context(), s.SQL(fmt.Sprint(`LOCK {schema}.listener_name; DELETE FROM {schema}.publication WHERE id = `, first)))
	require.NoError(t, err)

	var rows []registry.Publication
	var listing sync.WaitGroup
	listing.Go(func() {
		rows, _, err = registry.New(s.DB, s.Schema).List(t.Context(), registry.Filter{}, registry.Page{Limit: 1})
	})
	require.Eventually(t, func() bool {
		return len(s.Ints(`SELECT pid FROM pg_locks WHERE relation = '{schema}.listener_name'::regclass AND NOT granted`)) > 0
	}, time.Minute, 5*time.Millisecond)
	require.NoError(t, completer.Commit())
	listing.Wait()
	require.NoError(t, err)
	require.Len(t, rows, 1)
	require.Equal(t, second, rows[0].ID)
}

func TestBlockedPagesThroughManyKeysAndFindsTheRareDeadOne(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		// Each key has two held rows. They are too many to sort at first, and few enough by the last page.
		s.Exec(`INSERT INTO {schema}.publication (event_id, listener, version, shard, event, key, payload, state, hold)
			SELECT gen_random_uuid(), 1, 1, 0, 'e', int4send(n % 3000), '', CASE WHEN n IN (7, 3008) THEN 'dead' ELSE 'failed' END, 'error'
			FROM generate_series(1, 6000) n`)
		all := func(filter registry.Filter) (heads []int64) {
			for page, more := (registry.Page{Limit: 1000}), true; more; more = page.After != "" {
				keys, next, err := r.Blocked(t.Context(), filter, page)
				require.NoError(t, err)
				for _, k := range keys {
					require.Equal(t, 1, k.Waiting)
					heads = append(heads, k.Head.ID)
				}
				page.After = next
			}
			return heads
		}
		require.Equal(t, s.Ints(`SELECT min(id) FROM {schema}.publication GROUP BY key ORDER BY key`), all(registry.Filter{}))
		require.Equal(t, []int64{7}, all(registry.Filter{States: []registry.State{registry.Dead}}))
	})
}
