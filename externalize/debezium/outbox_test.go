package debezium_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type Issued struct {
	_        struct{} `externalize:"invoices"`
	Customer string   `json:"customer" event:"key"`
	Note     string   `json:"note"`
}

type shop struct {
	*testing.T
	db      *bun.DB
	schema  string
	bus     *modulith.Bus
	billing *modules.Module
	log     bytes.Buffer
}

func newShop(t *testing.T, driver postgres.Driver, to externalize.Externalizer) *shop {
	t.Parallel()
	return start(t, pgtest.Open(t, driver), modulith.Config{Schema: pgtest.Schema(t), Externalize: to})
}

func start(t *testing.T, db *bun.DB, config modulith.Config) *shop {
	s := &shop{T: t, db: db, schema: config.Schema}
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	s.bus = modulith.New(db, config)
	s.billing = s.bus.Module("billing")
	s.billing.Declare(modules.Event[Issued]("Issued"))
	require.NoError(t, s.bus.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, s.bus.Stop(context.Background())) })
	return s
}

func (s *shop) publish(events ...any) error {
	return s.db.RunInTx(s.Context(), nil, func(ctx context.Context, tx bun.Tx) error { return s.billing.Publish(ctx, tx, events...) })
}

// column returns an expression's value for each row of the outbox, in order.
func (s *shop) column(expression string) (values []string) {
	s.Helper()
	require.NoError(s, s.db.NewRaw(`SELECT coalesce((?)::text, 'NULL') FROM ?.outbox ORDER BY seq`, bun.Safe(expression), bun.Ident(s.schema)).Scan(s.Context(), &values))
	return values
}

func (s *shop) notes() []string { return s.column(`convert_from(payload, 'UTF8')::json->>'note'`) }

func (s *shop) await(rows, incomplete int, filter registry.Filter) {
	s.Helper()
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		n, err := s.bus.Registry().Count(s.Context(), filter)
		require.NoError(t, err)
		assert.Equal(t, incomplete, n)
		assert.Len(t, s.column("id"), rows)
	}, time.Minute, 20*time.Millisecond)
}

func TestPublishWritesTheRoutersColumns(t *testing.T) {
	raw := externalize.Route[Issued]{
		Topic: "raw",
		When:  func(e Issued) bool { return e.Customer != "" },
		Key:   func(Issued) string { return "\x00\xff" },
		Map:   func(Issued) any { return []byte(nil) },
		Headers: func(Issued) map[string]string {
			return map[string]string{"tenant": "a&b", "baggage": "\x00", "traceparent": "00-1"}
		},
	}
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) {
			s := newShop(t, driver, debezium.Outbox(debezium.Config{}, raw))
			require.NoError(t, s.publish(Issued{Customer: "é'?", Note: "$1\x00"}))
			require.NoError(t, s.publish(Issued{}))

			require.ElementsMatch(t, []string{
				`invoices|é'?|\xc3a9273f|{"customer":"é'?","note":"$1\u0000"}|billing.Issued|1|application/json|-|-|-`,
				`raw|��|\x00ff||billing.Issued|1|application/octet-stream|00-1|-|baggage=%00&tenant=a%26b`,
				`invoices|-|-|{"customer":"","note":""}|billing.Issued|1|application/json|-|-|-`,
			}, s.column(`array_to_string(ARRAY[aggregatetype, aggregateid, key::text, convert_from(payload, 'UTF8'),
				type, version, content_type, traceparent, baggage, more_headers], '|', '-')`))
			ids := s.column("id")
			require.Equal(t, ids[0], ids[1], "one event on two topics")
			require.NotEqual(t, ids[0], ids[2])
		})
	}
}

func TestRowsCommitAndRollBackWithTheCaller(t *testing.T) {
	s := newShop(t, postgres.Pgx, debezium.Outbox(debezium.Config{}))
	require.NoError(t, s.bus.Stop(t.Context())) // so that no listener can be the writer
	undo := errors.New("undo")
	require.NoError(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		require.ErrorIs(t, tx.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			return errors.Join(s.billing.Publish(ctx, tx, Issued{Note: "undone"}), undo)
		}), undo)
		require.NoError(t, s.billing.Publish(ctx, tx, Issued{Note: "kept"}))
		require.Empty(t, s.notes())
		return nil
	}))
	require.Equal(t, []string{"kept"}, s.notes())
	s.await(1, 0, registry.Filter{})
}

func TestALargeCallKeepsItsOrder(t *testing.T) {
	s := newShop(t, postgres.Pgx, debezium.Outbox(debezium.Config{}))
	var events []any
	var notes []string
	for i := range 10_000 { // more than one statement takes
		notes = append(notes, fmt.Sprint(i))
		events = append(events, Issued{Customer: "c", Note: notes[i]})
	}
	require.NoError(t, s.publish(events...))
	require.Equal(t, notes, s.notes())
}

func TestARecordThatWouldStopTheConnectorHoldsOnlyItsOwnKey(t *testing.T) {
	s := newShop(t, postgres.Pgx, debezium.Outbox(debezium.Config{}, externalize.Route[Issued]{
		Headers: func(e Issued) map[string]string { return map[string]string{"initial": e.Note[:1]} },
	}))
	require.NoError(t, s.publish(Issued{Customer: "a", Note: "1"}, Issued{Customer: "large", Note: strings.Repeat("x", 1<<20)}))
	require.NoError(t, s.publish(Issued{Customer: "panics"}))
	require.NoError(t, s.publish(Issued{Customer: "large", Note: "held"}, Issued{Customer: "panics", Note: "held"}, Issued{Customer: "a", Note: "2"}))

	s.await(2, 1, registry.Filter{States: []registry.State{registry.Dead}})
	s.await(2, 4, registry.Filter{})
	require.Equal(t, []string{"1", "2"}, s.notes())
	large, _, err := s.bus.Registry().List(t.Context(), registry.Filter{Key: "large"}, registry.Page{})
	require.NoError(t, err)
	require.Contains(t, large[0].LastError, "MaxRecord is 1000000")
}

func TestAnEventDoesNotPassAPublicationOfItsKey(t *testing.T) {
	const key = "k\x00\xff,"
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) {
			outbox := func() externalize.Externalizer {
				return debezium.Outbox(debezium.Config{}, externalize.Route[Issued]{Key: func(e Issued) string { return e.Customer + key }})
			}
			s := newShop(t, driver, outbox())
			require.NoError(t, s.bus.Stop(t.Context()))
			require.NoError(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
				_, err := s.billing.PublishAfter(ctx, tx, 0, Issued{Customer: "a", Note: "1"})
				return err
			}))
			_, err := store.New(s.db, s.schema).Promote(t.Context())
			require.NoError(t, err)

			require.NoError(t, s.publish(Issued{Customer: "a", Note: "2"}))
			require.NoError(t, s.publish(Issued{Customer: "b", Note: "other key"}))
			require.Equal(t, []string{"other key"}, s.notes())

			start(t, s.db, modulith.Config{Schema: s.schema, Externalize: outbox()})
			s.await(3, 0, registry.Filter{})
			require.NoError(t, s.publish(Issued{Customer: "a", Note: "3"}))
			require.Equal(t, []string{"other key", "1", "2", "3"}, s.notes())
			require.Equal(t, fmt.Sprintf(`\x%x`, "a"+key), s.column("key")[2])
		})
	}
}

func TestAnEventWaitsWhereAPublicationOfItsKeyCouldGoUnseen(t *testing.T) {
	s := newShop(t, postgres.Pgx, debezium.Outbox(debezium.Config{}))
	require.NoError(t, s.bus.Stop(t.Context()))
	script := start(t, s.db, modulith.Config{Schema: s.schema, PublishOnly: true})

	require.NoError(t, s.db.RunInTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, func(ctx context.Context, tx bun.Tx) error {
		require.NoError(t, s.billing.Publish(ctx, tx, Issued{Note: "no key"}))
		require.NoError(t, script.publish(Issued{Customer: "a", Note: "after the snapshot"}))
		return s.billing.Publish(ctx, tx, Issued{Customer: "a"})
	}))
	require.NoError(t, script.publish(append(slices.Repeat([]any{Issued{}}, 1000), Issued{Customer: "b", Note: "far back"})...))
	require.NoError(t, s.publish(Issued{Customer: "b"}))

	require.Equal(t, []string{"no key"}, s.notes())
	s.await(1, 1004, registry.Filter{})
}

func TestPublicationsFromElsewhereReachTheOutbox(t *testing.T) {
	s := newShop(t, postgres.Pgdriver, debezium.Outbox(debezium.Config{MaxRecord: 2000}))
	script := start(t, s.db, modulith.Config{Schema: s.schema, PublishOnly: true})
	dead := registry.Filter{States: []registry.State{registry.Dead}}

	require.NoError(t, script.publish(Issued{Customer: "a", Note: "1"}, Issued{Customer: "b", Note: strings.Repeat("x", 2000)}, Issued{Customer: "a", Note: "2"}))
	s.await(2, 1, dead)

	require.NoError(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := s.billing.PublishAfter(ctx, tx, time.Millisecond, Issued{Customer: "c", Note: "delayed"})
		return err
	}))
	s.await(3, 1, registry.Filter{})

	_, err := s.bus.Archive().Replay(t.Context(), "externalize.invoices", registry.Filter{Key: "a"})
	require.NoError(t, err)
	s.await(5, 1, registry.Filter{})
	require.Equal(t, []string{"1", "2", "delayed", "1", "2"}, s.notes())
	require.Equal(t, s.column("id")[:2], s.column("id")[3:])
}

func TestEraseRemovesAnEventFromEveryTopic(t *testing.T) {
	s := newShop(t, postgres.Pgx, debezium.Outbox(debezium.Config{}, externalize.Route[Issued]{Topic: "all", Key: func(Issued) string { return "" }}))
	require.NoError(t, s.publish(Issued{Customer: "a\x00"}, Issued{Customer: "b"}, Issued{Customer: "a", Note: "kept"}))
	for _, subject := range []registry.Subject{{Key: "a\x00"}, {Field: "customer", Value: "b"}} {
		erased, err := s.bus.Registry().Erase(t.Context(), subject)
		require.NoError(t, err)
		require.Equal(t, registry.Erasure{Events: 1, Outbox: 2}, erased)
	}
	require.Equal(t, []string{"kept", "kept"}, s.notes())
}

func TestStartReportsMistakes(t *testing.T) {
	config := modulith.Config{Schema: pgtest.Schema(t), Externalize: debezium.Outbox(debezium.Config{Retention: 7}, nil)}
	modulith.New(pgtest.DB(t), config)
	err := modulith.New(pgtest.DB(t), config).Start(t.Context())
	require.ErrorIs(t, err, debezium.ErrConfig)
	for _, mistake := range []string{"Retention is 7ns", "it is nil", "two buses"} {
		require.ErrorContains(t, err, mistake)
	}
}
