package debezium_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/wiring"
)

// A relay moves a real replication slot, as the connector does.
type relay struct{ *shop }

func (r relay) exec(statement string) {
	r.Helper()
	_, err := r.db.ExecContext(r.Context(), strings.NewReplacer("{slot}", "'"+r.schema+"_outbox'", "{schema}", r.schema).Replace(statement))
	require.NoError(r, err)
}

func (r relay) create() { r.exec(`SELECT pg_create_logical_replication_slot({slot}, 'pgoutput')`) }

// tend runs the bus's jobs, often enough for any step that retention could take.
func (r relay) tend() {
	r.Helper()
	for range 3 {
		for _, task := range wiring.Of(r.bus).Tasks().EveryMinute {
			require.NoError(r, task.Run(r.Context()))
		}
	}
}

// run confirms everything, for as many rounds as retention needs.
func (r relay) run() {
	for range 3 {
		r.tend()
		r.exec(`UPDATE {schema}.outbox_heartbeat SET at = now()`)
		r.exec(`SELECT pg_replication_slot_advance({slot}, pg_current_wal_flush_lsn())`)
	}
	r.tend()
}

// publishOld publishes an event that is past the retention.
func (r relay) publishOld(note string) {
	require.NoError(r, r.publish(Issued{Note: note}))
	r.exec(`UPDATE {schema}.outbox SET created_at = created_at - interval '25 hours'`)
}

func TestRetention(t *testing.T) {
	t.Parallel()
	server, err := postgres.Start(t.Context(), postgres.Options{Private: true, Settings: map[string]string{"wal_level": "logical", "autovacuum": "off"}})
	require.NoError(t, err)
	db := server.Open(postgres.Pgx)
	t.Cleanup(func() { assert.NoError(t, db.Close(), server.Stop()) })
	scenario := func(name string, retention time.Duration, test func(relay)) {
		t.Run(name, func(t *testing.T) {
			to := debezium.Outbox(debezium.Config{Retention: retention})
			test(relay{start(t, db, modulith.Config{Schema: server.Schema(), Externalize: to, PublishOnly: true})})
		})
	}

	scenario("keeps everything and warns once until a connector has sent it", 0, func(r relay) {
		r.publishOld("old")
		r.tend()
		require.Equal(r, 1, strings.Count(r.log.String(), "no connector is reading the outbox"))
		r.create()
		r.tend()
		require.Equal(r, []string{"old"}, r.notes())

		require.NoError(r, r.publish(Issued{Note: "young"}))
		r.run()
		require.Equal(r, []string{"young"}, r.notes())
	})
	scenario("keeps what a lost slot missed until the new one has sent it", 0, func(r relay) {
		r.create()
		r.run()
		r.publishOld("missed")
		r.exec(`DELETE FROM {schema}.outbox_progress`) // so that the next probe covers the row
		r.tend()
		r.exec(`SELECT pg_drop_replication_slot({slot})`)
		r.create()
		r.tend()
		require.Equal(r, []string{"missed"}, r.notes())
		r.run()
		require.Empty(r, r.notes())
	})
	scenario("keeps a row that committed after the connector passed it", time.Millisecond, func(r relay) {
		r.create()
		tx, err := db.BeginTx(r.Context(), nil)
		require.NoError(r, err)
		require.NoError(r, r.billing.Publish(r.Context(), tx, Issued{Note: "slow"}))
		r.run()
		r.exec(`UPDATE {schema}.outbox_heartbeat SET at = now()`)
		r.exec(`SELECT pg_replication_slot_advance({slot}, pg_current_wal_flush_lsn())`)
		require.NoError(r, tx.Commit())
		r.tend()
		require.Equal(r, []string{"slow"}, r.notes())
		r.run()
		require.Empty(r, r.notes())
	})
	scenario("starts afresh on a dump of another server", 0, func(r relay) {
		r.publishOld("restored")
		r.exec(`UPDATE {schema}.outbox SET xid = 1e12; INSERT INTO {schema}.outbox_progress VALUES ({slot}, '0/1', 2e12, 2e12, 2e12)`)
		r.create()
		r.tend()
		require.Equal(r, []string{"restored"}, r.notes())
		r.run()
		require.Empty(r, r.notes())
	})
	scenario("can be turned off", modulith.Forever, func(r relay) {
		r.create()
		r.publishOld("old")
		r.run()
		require.Equal(r, []string{"old"}, r.notes())
	})
}
