//go:build interop

package interop

import (
	"context"
	"crypto/rand"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

// A capture is the whole way from PostgreSQL's log to Kafka.
type capture struct {
	*cluster
	*worker
	db *bun.DB
}

func TestDebezium(t *testing.T) {
	c, server := startKafka(t), startPostgres(t, postgres.Options{Settings: map[string]string{"wal_level": "logical"}})
	rig := capture{c, startConnect(t, c, server), open(t, server)}

	scenario(t, "sends the records that Watermill sends", rig.sameRecords)
	scenario(t, "sends earlier rows in order and touches no other table", rig.firstStart)
	scenario(t, "lets retention and the log move on when the outbox is quiet", rig.quietOutbox)
	scenario(t, "loses nothing with its replication slot", rig.lostSlot)
	scenario(t, "feeds the inbox", func(t *testing.T) {
		s := newShop(t, rig.db, modulith.Config{Schema: "sender", Externalize: debezium.Outbox(debezium.Config{}, c.topic(t, "captured")), Propagator: tenant{}}).start()
		rig.connect(t, "sender", rig.database.User)
		testInbox(t, c, s, "captured", kafka.Config{Brokers: c.Brokers})
	})
}

func (c capture) outbox(t *testing.T, schema string, route externalize.Route[Step]) *shop {
	return newShop(t, c.db, modulith.Config{Schema: schema, Externalize: debezium.Outbox(debezium.Config{Retention: time.Millisecond}, route)}).start()
}

func (c capture) awaitSlot(t *testing.T, slot, condition string, args ...any) {
	t.Helper()
	await(t, "the slot is "+condition, func() bool {
		return value[bool](t, c.db, `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = ? AND ?)`, slot, bun.SafeQuery(condition, args...))
	})
}

func (c capture) sameRecords(t *testing.T) {
	route := c.topic(t, "compared")
	route.Key = func(s Step) string { return strings.ReplaceAll(s.Key, "binary", "\x00\xff") }
	route.Headers = func(s Step) map[string]string {
		return map[string]map[string]string{"k1": {"tenant": "a&b=é", "region": "\xff"}}[s.Key]
	}
	route.Map = func(s Step) any {
		if raw, ok := strings.CutPrefix(s.Note, "raw:"); ok {
			return []byte(strings.Repeat("\xff\x00", len(raw)))
		}
		return s
	}
	events := append(steps(12, 0, 1), Step{}, Step{Key: "binary", Note: "raw:abc"}, Step{Key: "empty", Note: "raw:"},
		Step{Key: "é\"'🧾", Note: "\x00<\\"}, Step{Key: "large", Note: strings.Repeat("x", 999_000)})
	propagator := propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	traced := propagator.Extract(t.Context(), propagation.MapCarrier{
		"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "a=b", "baggage": "user=7",
	})
	start := func(schema string, to externalize.Externalizer) *shop {
		return newShop(t, c.db, modulith.Config{Schema: schema, Externalize: to, Propagator: propagator},
			listener.On("witness", func(context.Context, Step) error { return nil })).start()
	}
	// round publishes the events, and returns their records without the ids, which it checks.
	seen := map[string]bool{}
	round := func(s *shop, then func()) (records []broker.Record) {
		s.publishIn(traced, events[:3]...)
		s.publish(events[3:]...)
		then()
		s.awaitIncomplete(0, registry.Filter{})
		for _, r := range c.read(t, "compared", len(seen)+len(events)) {
			if id := r.Headers[externalize.HeaderID]; !seen[id] {
				seen[id] = true
				require.NotEmpty(t, must(s.Registry().Outcomes(t.Context(), must(uuid.Parse(id))(t)))(t), "no event has the record's id")
				records = append(records, essence(t, r))
			}
		}
		return records
	}

	want := round(start("watermill", c.watermill(route)), func() {})
	s := start("", debezium.Outbox(debezium.Config{}, route))
	snapshot := round(s, func() { c.connect(t, "", c.database.User) })
	stream := round(s, func() {})
	require.ElementsMatch(t, want, snapshot)
	require.ElementsMatch(t, want, stream)
}

// essence returns what must be the same in every record of one event, with the further headers unfolded.
func essence(t *testing.T, r broker.Record) broker.Record {
	require.Equal(t, r.Headers[externalize.HeaderID], r.Headers["_watermill_message_uuid"])
	for name, values := range must(url.ParseQuery(r.Headers[debezium.HeaderMore]))(t) {
		r.Headers[name] = values[0]
	}
	maps.DeleteFunc(r.Headers, func(name, value string) bool {
		return value == "" || slices.Contains([]string{externalize.HeaderID, "_watermill_message_uuid", debezium.HeaderMore}, name)
	})
	if r.Offset = 0; r.Key == nil {
		r.Partition = 0
	}
	return r
}

func (c capture) firstStart(t *testing.T) {
	s := c.outbox(t, "My-Shop", externalize.Route[Step]{Topic: "not-yet-created"})
	c.outbox(t, "my-shop", externalize.Route[Step]{Topic: "not-yet-created"}).publish(Step{Key: "of another application"})
	s.publish(steps(5, 0, 10)...)
	// Rows fill the gaps that retention leaves, so they lie in any order.
	must(c.db.ExecContext(t.Context(), `UPDATE "My-Shop".outbox SET xid = xid WHERE seq % 3 = 0`))(t)

	name := c.connect(t, "My-Shop", c.database.User)
	requireSteps(t, steps(5, 0, 10), stepsOf(t, c.read(t, "not-yet-created", 50)))
	s.publish(steps(5, 10, 20)...)
	requireSteps(t, steps(5, 0, 20), stepsOf(t, c.read(t, "not-yet-created", 100)))
	require.Equal(t, "My-Shop.outbox My-Shop.outbox_heartbeat", value[string](t, c.db,
		`SELECT string_agg(schemaname || '.' || tablename, ' ' ORDER BY tablename) FROM pg_publication_tables WHERE pubname = ?`, name))
}

// quietOutbox also shows that the documented rights are enough.
func (c capture) quietOutbox(t *testing.T) {
	s := c.outbox(t, "quiet", c.topic(t, "quiet"))
	password := rand.Text()
	must(c.db.ExecContext(t.Context(), `
		CREATE ROLE debezium LOGIN REPLICATION PASSWORD ?;
		GRANT USAGE ON SCHEMA quiet TO debezium;
		GRANT SELECT ON quiet.outbox TO debezium;
		GRANT UPDATE ON quiet.outbox_heartbeat TO debezium;
		CREATE PUBLICATION quiet_outbox FOR TABLE quiet.outbox, quiet.outbox_heartbeat`, password))(t)
	s.publish(steps(3, 0, 1)...)
	c.connect(t, "quiet", url.UserPassword("debezium", password))

	await(t, "the outbox is empty", func() bool {
		s.runJobs()
		return value[int](t, c.db, `SELECT count(*) FROM quiet.outbox`) == 0
	})
	require.Equal(t, 3, strings.Count(c.kcat(t, "", "-C", "-t", "quiet", "-e", "-q"), "\n"))
	s.publish(steps(3, 1, 2)...) // behind the deletions in the log
	requireSteps(t, steps(3, 0, 2), stepsOf(t, c.read(t, "quiet", 6)))
}

func (c capture) lostSlot(t *testing.T) {
	s := newShop(t, c.db, modulith.Config{Schema: "failover", Externalize: debezium.Outbox(debezium.Config{}, c.topic(t, "failover"))}).start()
	name := c.connect(t, "failover", c.database.User)
	c.awaitSlot(t, name, "active AND confirmed_flush_lsn IS NOT NULL")
	before := value[string](t, c.db, `SELECT pg_current_wal_insert_lsn()::text`)
	s.publish(steps(3, 0, 2)...)
	c.awaitSlot(t, name, "confirmed_flush_lsn > ?", before)

	c.put(t, name, "stop", nil)
	c.awaitSlot(t, name, "NOT active")
	must(c.db.ExecContext(t.Context(), `SELECT pg_drop_replication_slot(?)`, name))(t)
	s.publish(steps(3, 2, 4)...)
	c.put(t, name, "resume", nil)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	records := must(c.ReadUntil(ctx, "failover", func(records []broker.Record) bool { return len(stepsOf(t, records)) >= 12 }))(t)
	requireSteps(t, steps(3, 0, 4), stepsOf(t, records))
}
