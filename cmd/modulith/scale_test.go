package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/console"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

// BenchmarkLargeTables times the commands and every page of the console on 1 million incomplete
// and 5 million archived rows, and on a tenth of each. A filter that matches nothing is a list's worst case.
//
//	go test ./cmd/modulith -run '^$' -bench LargeTables -benchtime 3x -timeout 30m
func BenchmarkLargeTables(b *testing.B) {
	b.Run("small", func(b *testing.B) { timeTables(b, 100_000) })
	b.Run("large", func(b *testing.B) { timeTables(b, 1_000_000) })
}

func timeTables(b *testing.B, incomplete int) {
	s := tables.New(b, postgres.Pgx)
	fill(s, incomplete)
	s.Listener(store.Subscription{Name: "reports.idle", Events: []string{tables.Issued}})
	o := operator{b, pgtest.URL(b), s.Schema}
	handler := console.New(s.DB, console.Config{Schema: s.Schema, MayRead: func(*http.Request) bool { return true }})

	commands := func(group string, lines ...string) {
		for _, line := range lines {
			b.Run(group+"/"+line, func(b *testing.B) {
				for o.t = b; b.Loop(); {
					o.ok(strings.Fields(line)...)
				}
			})
		}
	}
	views := func(group string, queries ...string) {
		for _, query := range queries {
			b.Run(group+"/"+query, func(b *testing.B) {
				for b.Loop() {
					response := httptest.NewRecorder()
					handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost/?view="+query, nil))
					require.Equal(b, http.StatusOK, response.Code)
				}
			})
		}
	}
	commands("command", "status", "blocked", "show 1000", "show 00000000-0000-0000-0000-000000001000",
		"list", "list --key customer-7", "list --state failed", "list completed --key customer-7", "list completed --older-than 20d --newest-first")
	views("page", "overview&span=24h", "blocked", "blocked&key=customer-7",
		"publications", "publications&key=customer-7", "publications&state=failed", "delayed", "delayed&key=nobody",
		"archive", "archive&key=customer-7", "archive&older_than=20d", "archive&listener=reports.idle", "archive&event=billing.Misspelt",
		"discarded", "discarded&key=nobody", "rejected", "modules", "event&id=1000",
		"confirm&action=resubmit&state=dead", "confirm&action=discard&listener=mail.send")

	// These change the tables, so each runs once. Their results go to the log.
	for _, line := range []string{
		"erase --key customer-8", "erase --field customer --value c-9", "replay --to reports.idle --older-than 24d",
		"discard --listener reports.idle --reason benchmark", "purge --older-than 24d",
	} {
		b.Run("once/"+line, func(b *testing.B) {
			o.t = b
			for first := true; b.Loop(); first = false {
				if first {
					b.Log(o.ok(strings.Fields(line)...))
				}
			}
			b.ReportMetric(float64(b.Elapsed()), "ns/op")
		})
	}

	// The worst that an outage leaves: each incomplete row holds a key of its own.
	s.Exec(`UPDATE {schema}.publication SET state = 'failed', hold = 'error', key = event_id::text::bytea`)
	s.Exec(`VACUUM ANALYZE {schema}.publication`)
	commands("all_failed/command", "status", "blocked", "blocked --limit 0")
	views("all_failed/page", "overview", "blocked", "blocked&state=dead", "blocked&key=nobody", "publications&state=dead", "confirm&action=resubmit&state=failed")
}

// fill writes the events of 100,000 customers for two listeners, at an even rate over 25 days: n incomplete
// rows, a hundredth of them dead, and five times as many archived. The lesser tables get a tenth of n each.
func fill(s *tables.Tables, n int) {
	const rows = ` FROM (
		SELECT n AS id, now() - (1 - n / $3::float8) * interval '25 days' AS at, lpad(to_hex(n / 2), 32, '0')::uuid AS event_id, 1 + n % 2 AS listener,
			$4::text AS event, convert_to('customer-' || n / 2 % 100000, 'UTF8') AS key,
			convert_to('{"invoiceId":' || n / 2 || ',"customer":"c-' || n / 2 % 100000 || '","sku":"GADGET-7","amountCents":4500}', 'UTF8') AS payload
		FROM generate_series($1::int, $2::int) n) r`
	insert := func(into string, from, to int) {
		s.Exec(`INSERT INTO {schema}.`+into+rows, from, to, 6*n, tables.Issued)
	}
	s.Exec(`DROP INDEX {schema}.archive_key`) // building it afterwards is quicker
	insert(`archive SELECT id, at, at, event_id, listener, 1, 0, event, key, payload`, 1, 5*n)
	s.Exec(`CREATE INDEX archive_key ON {schema}.archive ((id >> 16), key)`)
	insert(`publication (id, published_at, event_id, listener, version, shard, event, key, payload) OVERRIDING SYSTEM VALUE
		SELECT id, at, event_id, listener, 1, 0, event, key, payload`, 5*n+1, 6*n)
	s.Exec(`UPDATE {schema}.publication SET state = 'dead', hold = 'error' WHERE id <= $1`, 5*n+n/100)
	insert(`discarded SELECT id, at, at, event_id, listener, 1, 0, event, key, payload, NULL, NULL, 'given up'`, 6*n+1, 6*n+n/10)
	insert(`delayed (due_at, event_id, version, only_listener, shard, skip, event, key, payload)
		SELECT at + interval '1 day', event_id, 1, 0, 0, '{}', event, key, payload`, 7*n+1, 7*n+n/10)
	insert(`inbox_rejected (consumer, topic, key, payload, headers, reason) SELECT 'crm.orders', 'orders', key, payload, '', 'unreadable'`, 1, n/10)
	s.Exec(`SELECT setval(pg_get_serial_sequence('{schema}.publication', 'id'), $1)`, 7*n)
	s.Exec(`INSERT INTO {schema}.throughput SELECT date_bin('1 minute', now(), 'epoch') - m * interval '1 minute', i, l, 50, 1
		FROM generate_series(0, 1439) m, generate_series(1, 10) i, generate_series(1, 2) l`)
	s.Exec(`VACUUM ANALYZE {schema}.archive, {schema}.publication, {schema}.discarded, {schema}.delayed, {schema}.inbox_rejected, {schema}.throughput`)
}
