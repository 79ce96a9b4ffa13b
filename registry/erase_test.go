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
	s.Exec(`INSERT INTO {schema}.outbox (id, aggregatetype, key, payload) VALUES ($1, 'invoices', 'routed', $2)`, entry.EventID.String(), []byte(`{"mapped":"`+customer+`"}`))
	s.Exec(`INSERT INTO {schema}.inbox_rejected VALUES (NULL, $1, $2)`, []byte(customer), entry.Payload)
}

// mentions counts the rows of all tables that hold a text, plain or as bytes.
func mentions(s *tables.Tables, text string) (n int64) {
	for _, table := range []string{"publication", "archive", "discarded", "delayed", "outbox", "inbox_rejected"} {
		n += s.Ints(`SELECT count(*) FROM {schema}.`+table+` r WHERE strpos(r::text, $1) > 0 OR strpos(r::text, encode($2::bytea, 'hex')) > 0`, text, []byte(text))[0]
	}
	return n
}

func TestEraseLeavesNoTraceOfACustomerAndKeepsOthers(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, s *tables.Tables, r *registry.Registry) {
		s.Exec(`DROP TABLE IF EXISTS {schema}.inbox_rejected CASCADE; CREATE TABLE {schema}.inbox_rejected (event_id uuid, key bytea, payload bytea)`)
		scatter(t, s, r, "customer-kept")
		for customer, subject := range map[string]registry.Subject{
			"customer-one": {Key: "customer-one"},
			"customer-two": {Field: "Customer.ID", Value: "customer-two"},
		} {
			scatter(t, s, r, customer)
			owed := s.Owed()[1]
			want := registry.Erasure{Events: 3, Delayed: 1, Incomplete: 1, Completed: 2, Discarded: 1, Outbox: 1, InboxRejected: 1}
			for _, options := range [][]registry.Option{{registry.DryRun()}, nil} {
				require.EqualValues(t, 7, mentions(s, customer))
				got, err := r.Erase(t.Context(), subject, options...)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
			require.Zero(t, mentions(s, customer))
			record, err := r.Get(t.Context(), owed)
			require.NoError(t, err)
			require.Equal(t, registry.ErasedReason, record.Reason)
			require.Len(t, s.Ints(`SELECT id FROM {schema}.rewind WHERE forget AND id = $1`, owed), 1)
		}
		require.EqualValues(t, 7, mentions(s, "customer-kept"))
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
