package registry_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

// scatter leaves a customer's events in every table. Those of one event have different keys.
func scatter(t *testing.T, s *tables.Tables, r *registry.Registry, customer string) {
	entry := store.Entry{Key: customer, Payload: []byte(`{"note":"\u0000","customer":{"id":"` + customer + `"}}`), Metadata: "user=" + customer}
	ids := s.Publish(entry)
	s.Exec(`UPDATE {schema}.publication SET last_error = $1 WHERE id = $2`, customer, ids[0])
	s.Exec(`UPDATE {schema}.publication SET key = 'routed' WHERE id = $1`, ids[1])
	s.Complete("archive", ids[1])
	ids = s.Publish(entry)
	s.Complete("mark", ids[0])
	tables.Counted(t, 1)(r.Discard(t.Context(), registry.Filter{IDs: ids[1:]}, "asked by "+customer))
	entry.EventID, entry.Event = uuid.New(), tables.Issued
	require.NoError(t, s.Delay(t.Context(), s.DB.DB, entry, store.Due{After: time.Hour}))
	s.Exec(`INSERT INTO {schema}.outbox (id, aggregatetype, aggregateid, key, payload, baggage) VALUES ($1, 'invoices', 'routed', 'routed', $2, $3)`,
		entry.EventID.String(), []byte(`{"mapped":"`+customer+`"}`), entry.Metadata)
	const reject = `INSERT INTO {schema}.inbox_rejected (event_id, consumer, topic, key, payload, headers, reason) VALUES ($1::uuid, 'crm.orders', 'orders', $2, $3, $4, $4)`
	s.Exec(reject, nil, []byte(customer), entry.Payload, entry.Metadata)
	s.Exec(reject, entry.EventID.String(), []byte("routed"), []byte(`{}`), entry.Metadata)
}

// mentions counts the rows of all tables that hold a text, plain or as bytes.
func mentions(t *testing.T, s *tables.Tables, text string) (n int64) {
	all, err := store.Collect(t.Context(), s.DB.DB, func(name *string) []any { return []any{name} }, `SELECT tablename::text FROM pg_tables WHERE schemaname = $1`, s.Schema)
	require.NoError(t, err)
	for _, table := range all {
		n += s.Ints(`SELECT count(*) FROM {schema}.`+table+` r WHERE strpos(r::text, $1) > 0 OR strpos(r::text, encode($2::bytea, 'hex')) > 0`, text, []byte(text))[0]
	}
	return n
}

func TestEraseLeavesNoTraceOfACustomerAndKeepsOthers(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		scatter(t, s, r, "customer-kept")
		require.Empty(t, s.Ints(`SELECT 1 FROM information_schema.columns WHERE table_schema = $1 AND column_name = 'payload'
			AND table_name NOT IN ('publication', 'archive', 'completed', 'discarded', 'delayed', 'outbox', 'inbox_rejected')`, s.Schema),
			"a new table with payloads belongs in scatter, and in Erase")
		for customer, subject := range map[string]registry.Subject{
			"customer-one": {Key: "customer-one"},
			"customer-two": {Field: "Customer.ID", Value: "customer-two"},
		} {
			scatter(t, s, r, customer)
			owed := s.Owed()[1]
			want := registry.Erasure{Events: 3, Delayed: 1, Incomplete: 1, Completed: 2, Discarded: 1, Outbox: 1, InboxRejected: 2}
			for _, options := range [][]registry.Option{{registry.DryRun()}, nil} {
				require.EqualValues(t, 8, mentions(t, s, customer))
				got, err := r.Erase(t.Context(), subject, options...)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
			require.Zero(t, mentions(t, s, customer))
			record, err := r.Get(t.Context(), owed)
			require.NoError(t, err)
			require.Equal(t, registry.ErasedReason, record.Reason)
			require.Len(t, s.Ints(`SELECT id FROM {schema}.rewind WHERE forget AND id = $1`, owed), 1)
		}
		require.EqualValues(t, 8, mentions(t, s, "customer-kept"))
	})
}

func TestEraseByFieldReadsJSONAndReportsWhatIsNot(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		publish := func(payloads ...string) (ids []int64) {
			for _, payload := range payloads {
				ids = append(ids, s.Publish(store.Entry{Event: tables.Paid, Payload: []byte(payload)})...)
			}
			return ids
		}
		publish(`{"a":{"id":9007199254740993}}`, ` { "a" : { "ID" : "9007199254740993" } }`, `{"a":[{"id":1},{"id":[9007199254740993.0]}]}`,
			`{"a":{"id":"\u0039007199254740993"}}`, `{"a.id":9007199254740993}`)
		kept := publish(`{"a":{"id":9007199254740992,"x":9007199254740993}}`, `{"id":9007199254740993}`, `{"a":{"i":{"d":9007199254740993}}}`,
			`{"a":{"id":9007199254740993.5}}`, `{"a":{"id":19007199254740993}}`, "\x08\xff\x00", `{"a":{"id":9007199254740993`)

		got, err := r.Erase(t.Context(), registry.Subject{Field: "a.id", Value: "9007199254740993"})
		require.NoError(t, err)
		require.Equal(t, registry.Erasure{Events: 5, Incomplete: 5, Unsearched: 2}, got)
		require.Equal(t, kept, s.Owed())
	})
}

func TestEraseRefusesAnUnclearSubject(t *testing.T) {
	r := registry.New(nil, "")
	_, err := r.Erase(t.Context(), registry.Subject{})
	require.ErrorIs(t, err, registry.ErrEmptyFilter)
	for _, subject := range []registry.Subject{{Field: "a"}, {Value: "1"}, {Field: "a..b", Value: "1"}, {Key: "k", Field: "a", Value: "1"}} {
		_, err := r.Erase(t.Context(), subject)
		require.ErrorIs(t, err, registry.ErrBadFilter, subject)
	}
}

func TestAnInterruptedEraseCanBeRepeated(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	r := registry.New(s.DB, s.Schema)
	routed := s.Publish(store.Entry{Key: "a"})[1]
	s.Exec(`UPDATE {schema}.publication SET key = 'routed' WHERE id = $1`, routed)
	s.Complete("archive", routed)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := r.Erase(ctx, registry.Subject{Key: "a"}, registry.Progress(func(done int) {
		if done > 0 {
			cancel()
		}
	}))
	require.ErrorIs(t, err, context.Canceled)
	_, err = r.Erase(t.Context(), registry.Subject{Key: "a"})
	require.NoError(t, err)
	require.Empty(t, s.Ints(`SELECT id FROM {schema}.archive UNION ALL SELECT id FROM {schema}.publication`))
}

func TestEraseFollowsARowThatCompletesMeanwhile(t *testing.T) {
	t.Parallel()
	s := tables.New(t, postgres.Pgx)
	s.One("a", "")
	running := s.One("a", "")
	require.NoError(t, s.Enter(t.Context(), s.DB.DB, 1, time.Hour, nil))
	handler := s.Lock("publication", running)
	require.NoError(t, s.Store.Complete(t.Context(), handler, 1, []int64{running}, "archive"))

	got, err := registry.New(s.DB, s.Schema).Erase(t.Context(), registry.Subject{Key: "a"}, registry.Progress(func(done int) {
		if done > 0 {
			_ = handler.Commit() // only the first call does anything
		}
	}))
	require.NoError(t, err)
	require.Equal(t, registry.Erasure{Events: 2, Incomplete: 1, Completed: 1}, got)
}

func TestEraseFindsEventsThatOnlyTheOutboxOrTheInboxHas(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		const rows = ` SELECT gen_random_uuid(), convert_to('c' || n % 1000, 'UTF8'), convert_to('{"id":' || n % 1000 || '}', 'UTF8'), 't'`
		const many = ` FROM generate_series(1, 3000) n` // more than one window
		s.Exec(`INSERT INTO {schema}.outbox (id, key, payload, aggregatetype)` + rows + many)
		s.Exec(`INSERT INTO {schema}.inbox_rejected (event_id, key, payload, topic, consumer, headers, reason)` + rows + `, 'm.t', '', ''` + many)
		for _, subject := range []registry.Subject{{Key: "c7"}, {Field: "id", Value: "8"}} {
			got, err := r.Erase(t.Context(), subject)
			require.NoError(t, err)
			require.Equal(t, registry.Erasure{Events: 6, Outbox: 3, InboxRejected: 3}, got)
		}
		require.Equal(t, []int64{2994, 2994}, s.Ints(`SELECT count(*) FROM {schema}.outbox UNION ALL SELECT count(*) FROM {schema}.inbox_rejected`))
	})
}
