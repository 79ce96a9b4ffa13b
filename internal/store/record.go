package store

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Entry is an encoded event, and who should get it.
type Entry struct {
	EventID  uuid.UUID
	Event    string
	Version  int
	Key      string
	Payload  []byte
	Metadata string
	Only     int   // a listener's id, or 0 for every subscriber
	Skip     []int // subscribers that get no row
}

// Receipt says that a transaction wrote rows for a listener.
type Receipt struct {
	Listener int
	XID      uint64
	Shards   Shards // the rows are in these
	Ended    bool   // the transaction is known to be over
}

func receipts(ctx context.Context, q Querier, shards Shards, query string, args ...any) ([]Receipt, error) {
	return Collect(ctx, q, func(r *Receipt) []any {
		r.Shards = shards
		return []any{&r.Listener, &r.XID}
	}, query, args...)
}

const recordOneSQL = `SELECT * FROM {schema}.record_one($1::uuid, $2, $3::int, $4::bytea, $5::int, $6::bytea, $7, $8::int, $9::text::int[])`

// recordPreparedSQL is the body of record_one. Where it stays prepared, it is quicker than the call.
const recordPreparedSQL = `
INSERT INTO {schema}.publication (event_id, event, version, key, shard, payload, metadata, listener)
SELECT $1::uuid, $2::text, $3::int, $4::bytea, $5::int, $6::bytea, nullif($7::text, ''), listener
FROM {schema}.subscribers($2::text, $8::int, $9::text::int[]) listener
RETURNING listener, {schema}.awaitable(xid::text)`

const recordManySQL = `SELECT * FROM {schema}.record_many($1::text::uuid[], $2::text::text[], $3::text::int[], $4::text::bytea[],
	$5::text::int[], $6::text::int[], $7::text::int[], $8::text::text[], $9::text::int[], $10::text::text[], $11::bytea)`

// Record writes one row for each entry and subscriber, with one statement.
func (s *Store) Record(ctx context.Context, tx Querier, entries []Entry) ([]Receipt, error) {
	var shards Shards
	for _, e := range entries {
		shards |= 1 << Shard(e.Key, e.EventID)
	}
	switch {
	case len(entries) != 1:
		return receipts(ctx, tx, shards, s.recordMany, columns(entries)...)
	case s.prepares.Load():
		return receipts(ctx, tx, shards, s.recordPrepared, entries[0].arguments()...)
	default:
		return receipts(ctx, tx, shards, s.recordOne, entries[0].arguments()...)
	}
}

// columns returns the arguments of recordManySQL.
func columns(entries []Entry) []any {
	size := 0
	for _, e := range entries {
		size += len(e.Payload)
	}
	payloads, starts := make([]byte, 0, size), make([]int, len(entries))
	for i, e := range entries {
		starts[i] = len(payloads) + 1
		payloads = append(payloads, e.Payload...)
	}
	return []any{
		array(entries, func(b []byte, e Entry) []byte { return append(b, e.EventID.String()...) }),
		array(entries, func(b []byte, e Entry) []byte { return appendText(b, e.Event) }),
		array(entries, func(b []byte, e Entry) []byte { return appendInt(b, e.Version) }),
		array(entries, func(b []byte, e Entry) []byte { return appendKey(b, e.Key) }),
		array(entries, func(b []byte, e Entry) []byte { return appendInt(b, Shard(e.Key, e.EventID)) }),
		Ints(starts),
		array(entries, func(b []byte, e Entry) []byte { return appendInt(b, len(e.Payload)) }),
		array(entries, func(b []byte, e Entry) []byte { return appendText(b, e.Metadata) }),
		array(entries, func(b []byte, e Entry) []byte { return appendInt(b, e.Only) }),
		array(entries, func(b []byte, e Entry) []byte { return appendText(b, Ints(e.Skip)) }),
		payloads,
	}
}

func (e *Entry) arguments() []any {
	payload := e.Payload
	if payload == nil {
		payload = []byte{} // nil would be NULL
	}
	return []any{e.EventID.String(), e.Event, e.Version, Key(e.Key), Shard(e.Key, e.EventID), payload, e.Metadata, e.Only, Ints(e.Skip)}
}

// Due is when a delayed event is published: After past At, or past the database's clock if At is zero.
type Due struct {
	At    time.Time
	After time.Duration
}

// Delay stores an entry until it is due.
func (s *Store) Delay(ctx context.Context, tx Querier, entry Entry, due Due) error {
	var at *time.Time
	if !due.At.IsZero() {
		at = &due.At
	}
	_, err := tx.ExecContext(ctx, s.SQL(`
		INSERT INTO {schema}.delayed (event_id, event, version, key, shard, payload, metadata, only_listener, skip, due_at)
		VALUES ($1::uuid, $2, $3::int, $4::bytea, $5::int, $6::bytea, nullif($7::text, ''), $8::int, $9::text::int[],
			coalesce($10::timestamptz, {schema}.clock()) + ($11)::bigint * interval '1 microsecond')`),
		append(entry.arguments(), at, due.After.Microseconds())...)
	return err
}

// CancelDelayed deletes a delayed event, and reports whether it was still waiting.
func (s *Store) CancelDelayed(ctx context.Context, tx Querier, eventID uuid.UUID) (bool, error) {
	result, err := tx.ExecContext(ctx, s.SQL(`DELETE FROM {schema}.delayed WHERE event_id = $1::uuid`), eventID.String())
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// Promote publishes a batch of the delayed events that are due.
func (s *Store) Promote(ctx context.Context) (all []Receipt, err error) {
	err = s.Unserialized(ctx, s.DB.DB, func(q Querier) (err error) {
		all, err = receipts(ctx, q, AllShards, s.SQL(`SELECT * FROM {schema}.promote($1, $2)`), 1000, 1<<20)
		return err
	})
	return all, err
}
