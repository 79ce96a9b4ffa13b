package tables

// Fill writes 3 million events of 100,000 customers for two listeners, at an even rate over 25 days:
// 5 million archived rows and 1 million incomplete ones, 10,000 of them dead.
func (s *Tables) Fill() {
	const rows = `SELECT n AS id, now() - (6e6 - n)::float8 * interval '360ms' AS at, lpad(to_hex(n / 2), 32, '0')::uuid AS event_id, 1 + n % 2 AS listener,
		convert_to('customer-' || n / 2 % 100000, 'UTF8') AS key,
		convert_to('{"invoiceId":' || n / 2 || ',"customer":"c-' || n / 2 % 100000 || '","sku":"GADGET-7","amountCents":4500}', 'UTF8') AS payload
		FROM generate_series($1::int, $2::int) n`
	s.Exec(`DROP INDEX {schema}.archive_key`) // building it afterwards is quicker
	s.Exec(`INSERT INTO {schema}.archive SELECT id, at, at, event_id, listener, 1, 0, $3, key, payload FROM (`+rows+`) r`, 1, 5_000_000, Issued)
	s.Exec(`CREATE INDEX archive_key ON {schema}.archive (key)`)
	s.Exec(`ALTER TABLE {schema}.publication ALTER id RESTART 5000001`)
	s.Exec(`INSERT INTO {schema}.publication (published_at, event_id, listener, version, shard, event, key, payload, state, hold)
		SELECT at, event_id, listener, 1, 0, $3, key, payload, CASE WHEN id <= 5010000 THEN 'dead' ELSE 'pending' END, CASE WHEN id <= 5010000 THEN 'error' END
		FROM (`+rows+`) r`, 5_000_001, 6_000_000, Issued)
	s.Exec(`VACUUM ANALYZE {schema}.archive, {schema}.publication`)
}
