package store

import (
	"context"
	"database/sql"
	"time"
)

// Enter starts an instance's lease, as a member of listeners with no shards yet.
func (s *Store) Enter(ctx context.Context, q Querier, instance int64, lease time.Duration, listeners []int) error {
	_, err := q.ExecContext(ctx, s.SQL(`SELECT {schema}.enter($1, $2, $3::text::int[])`), instance, lease.Milliseconds(), Ints(listeners))
	return err
}

// Leave ends an instance's lease. It reports false while one of its transactions is still open.
func (s *Store) Leave(ctx context.Context, q Querier, instance int64) (left bool, err error) {
	err = q.QueryRowContext(ctx, s.SQL(`SELECT {schema}.leave($1, false)`), instance).Scan(&left)
	return left, err
}

// Beat is an instance's request to renew its lease. Its slices have one item for each listener.
type Beat struct {
	Instance          int64
	Number            int64 // higher than any before
	Lease             time.Duration
	Staying           bool // whether it wants a share
	Listeners         []int
	Keep              []Shards
	Completed, Failed []int // since the last beat
}

// Share is an instance's part of one listener.
type Share struct {
	Listener int
	Shards   Shards
	Fair     int  // how many shards it should have at most
	Crashed  bool // it has just taken shards whose owner vanished
	Uneven   bool // shards are about to move
}

// Beat renews a lease and moves shards. It returns ErrLeaseLost if it is too late.
func (s *Store) Beat(ctx context.Context, q Querier, b Beat) ([]Share, error) {
	shares, err := Collect(ctx, q, func(s *Share) []any { return []any{&s.Listener, &s.Shards, &s.Fair, &s.Crashed, &s.Uneven} },
		s.SQL(`SELECT * FROM {schema}.beat($1, $2, $3, $4, $5::text::int[], $6::text::bigint[], $7::text::bigint[], $8::text::bigint[])`),
		b.Instance, b.Number, b.Lease.Milliseconds(), b.Staying, Ints(b.Listeners), Ints(b.Keep), Ints(b.Completed), Ints(b.Failed))
	if err == nil && len(shares) == 0 {
		return nil, ErrLeaseLost
	}
	return shares, err
}

// News is what a sweep found for one listener.
type News struct {
	Listener int
	Fresh    bool // there are rows to read
	Due      bool // held rows are due
	Forget   bool // rows were deleted that may be queued in memory

	snapshot string
}

// Sweep is what changed since the previous one.
type Sweep struct {
	Snapshot   string
	DelayedDue bool
	News       []News
}

// Sweep looks at all of an instance's listeners with one statement. previous is "" the first time.
func (s *Store) Sweep(ctx context.Context, conn *sql.Conn, instance int64, previous string) (Sweep, error) {
	var news []News
	err := s.Unserialized(ctx, conn, func(q Querier) (err error) {
		news, err = Collect(ctx, q, func(n *News) []any { return []any{&n.Listener, &n.snapshot, &n.Fresh, &n.Due, &n.Forget} },
			s.SQL(`SELECT * FROM {schema}.sweep($1, nullif($2::text, '')::pg_snapshot)`), instance, previous)
		return err
	})
	if err != nil {
		return Sweep{}, err
	}
	return Sweep{Snapshot: news[0].snapshot, DelayedDue: news[0].Due, News: news[1:]}, nil
}

// RewindsKept is how long rewinds stay readable. A bookmark must be younger to be trusted.
const RewindsKept = 20 * time.Minute

// Tidy deletes old rewinds and throughput figures.
func (s *Store) Tidy(ctx context.Context) error {
	_, err := s.DB.DB.ExecContext(ctx, s.SQL(`
		WITH figures AS (DELETE FROM {schema}.throughput WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM {schema}.throughput WHERE minute < now() - interval '1 day' FOR UPDATE SKIP LOCKED)))
		DELETE FROM {schema}.rewind WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM {schema}.rewind WHERE at < now() - $1::bigint * interval '1ms' LIMIT 500000 FOR UPDATE SKIP LOCKED))`),
		RewindsKept.Milliseconds())
	return err
}

// MaxConnections returns the server's limit on connections.
func (s *Store) MaxConnections(ctx context.Context) (limit int, err error) {
	err = s.DB.DB.QueryRowContext(ctx, `SELECT current_setting('max_connections')::int`).Scan(&limit)
	return limit, err
}
