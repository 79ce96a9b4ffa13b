package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// Publication is a row as a handler needs it.
type Publication struct {
	ID          int64
	EventID     uuid.UUID
	PublishedAt time.Time
	Event       string
	Version     int
	Key         string
	Payload     []byte
	Metadata    string
	Attempts    int // that failed and were charged
	Starts      int // that never returned
}

// Size is how many bytes the row counts for.
func (p *Publication) Size() int { return len(p.Payload) + len(p.Metadata) }

// Window says which of a listener's rows to read, and how many.
type Window struct {
	Listener int
	Shards   Shards
	Ordered  bool // leave out rows behind a held row of their key
	Rows     int
	Bytes    int    // by Size; the row that crosses the limit is the last
	Span     int64  // how many ids one Read may look through
	After    uint64 // a publisher's transaction whose end Read waits for, no longer than Awaited; or 0
}

// Awaited is how long a read waits for a commit. The SQL function await has the same figure.
const Awaited = 5 * time.Millisecond

// Filled reports whether rows reached the window's limit, so that more may be waiting.
func (w Window) Filled(rows []Publication) bool {
	size := 0
	for i := range rows {
		size += rows[i].Size()
	}
	return len(rows) >= w.Rows || size >= w.Bytes
}

// Bookmark is a reader's place: it has accounted for every row below Cursor
// that Snapshot shows. The zero value is the beginning.
type Bookmark struct {
	Cursor   int64
	Snapshot string
}

const (
	readArguments = `$1, $2, $3, $4, $5, nullif($6::text, '')::pg_snapshot, $7::text::bytea[], $8, $9, $10`
	readSQL       = `SELECT * FROM {schema}.read(` + readArguments + `)`
	readAfterSQL  = `SELECT * FROM {schema}.read_after($11, ` + readArguments + `)`
	readDueSQL    = `SELECT * FROM {schema}.read_due($1, $2, $3, $4::text::bigint[], $5, $6)`
)

// CaughtUp is the cursor of a reader that has accounted for every row.
const CaughtUp = math.MaxInt64

// Page is the result of a read.
type Page struct {
	Rows []Publication
	From int64 // where the read began, which may be before the cursor
	Next Bookmark
	Seen Snapshot // the same as Next's
}

// Read returns the next rows that may run, in order, leaving out muted keys.
// After a rewind, it returns rows again that the caller has already.
func (s *Store) Read(ctx context.Context, instance int64, w Window, at Bookmark, muted []string) (Page, error) {
	query, args := s.read, []any{instance, w.Listener, w.Shards.argument(), w.Ordered, at.Cursor, at.Snapshot, array(muted, appendKey), w.Rows, w.Bytes, w.Span}
	if w.After != 0 {
		query, args = s.readAfter, append(args, strconv.FormatUint(w.After, 10))
	}
	rows, err := s.publications(ctx, query, args...)
	if err != nil {
		return Page{}, err
	} else if len(rows) == 0 {
		return Page{}, ErrLeaseLost
	}
	first, last := rows[0], rows[len(rows)-1]
	page := Page{Rows: rows[1 : len(rows)-1], From: first.ID, Next: Bookmark{Cursor: last.ID, Snapshot: first.Event}}
	if w.Filled(page.Rows) {
		page.Next.Cursor = page.Rows[len(page.Rows)-1].ID + 1
	}
	page.Seen, err = ParseSnapshot(page.Next.Snapshot)
	return page, err
}

// ReadDue returns held rows whose time has come, leaving out the known ones.
func (s *Store) ReadDue(ctx context.Context, w Window, known []int64) ([]Publication, error) {
	return s.publications(ctx, s.readDue, w.Listener, w.Shards.argument(), w.Ordered, Ints(known), w.Rows, w.Bytes)
}

func (s *Store) publications(ctx context.Context, query string, args ...any) (all []Publication, err error) {
	err = s.Unserialized(ctx, s.DB.DB, func(q Querier) error {
		rows, err := q.QueryContext(ctx, query, args...)
		if err == nil {
			all, err = scanPublications(rows)
		}
		return err
	})
	return all, err
}

func scanPublications(rows *sql.Rows) ([]Publication, error) {
	defer rows.Close()
	// These types take database/sql's direct paths. It converts an int by way of text.
	var (
		all                           []Publication
		p                             Publication
		eventID, key                  sql.RawBytes
		metadata                      sql.NullString
		id, version, attempts, starts integer
	)
	into := []any{&id, &eventID, &p.PublishedAt, &p.Event, &version, &key, &p.Payload, &metadata, &attempts, &starts}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		copy(p.EventID[:], eventID)
		p.ID, p.Version, p.Attempts, p.Starts = int64(id), int(version), int(attempts), int(starts)
		p.Key, p.Metadata = string(key), metadata.String
		all = append(all, p)
	}
	return all, rows.Err()
}

type integer int64

func (i *integer) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("expected an integer, got %T", value)
	}
	*i = integer(n)
	return nil
}

// Reconsider makes rows due that another build could not read.
func (s *Store) Reconsider(ctx context.Context, listener int, shards Shards) (more bool, err error) {
	const batch = 10000
	n, err := s.change(ctx, `
		UPDATE {schema}.publication SET due_at = {schema}.clock() WHERE id = ANY (ARRAY(
			SELECT id FROM {schema}.publication WHERE listener = $1 AND hold = 'unknown' AND due_at IS NULL
				AND ($2)::bigint & (1::bigint << shard) <> 0 LIMIT $3 FOR UPDATE SKIP LOCKED))`, listener, shards.argument(), batch)
	return err != nil || n == batch, err
}
