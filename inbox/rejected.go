package inbox

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

const (
	maxPage   = 1000
	pageBytes = 16 << 20
)

// Rejection is a record that a consumer could not read. Its key, payload and
// headers are the producer's bytes: escape them before you show them.
type Rejection struct {
	ID         int64
	Consumer   string // "module.topic"
	Topic      string
	EventID    uuid.UUID // Nil if the record had no id
	Key        string
	Payload    []byte
	Headers    map[string]string
	Reason     string
	RejectedAt time.Time
}

// Filter selects rejections. Its zero value selects all.
type Filter struct {
	Consumer string  // "module.topic", in any case
	IDs      []int64 // if it is empty but not nil, it matches nothing
	After    int64   // only those with a higher ID; pass the last of one page to get the next
}

func (f Filter) where() search.SQL {
	where := search.Q(`id > ?`, f.After)
	if consumer := store.CleanText(strings.TrimSpace(f.Consumer)); consumer != "" {
		where = where.And(search.Q(`lower(consumer COLLATE "default") = lower(?::text)`, consumer))
	}
	if f.IDs != nil {
		where = where.And(search.Q(`id = ANY (?)`, search.IDs(f.IDs)))
	}
	return where
}

// Rejected holds the rejections of every consumer of one schema, until they are
// retried, dismissed or erased. It needs only the database.
type Rejected struct{ store *store.Store }

// NewRejected returns the rejections in schema, or in "modulith" if that is empty.
func NewRejected(db *bun.DB, schema string) *Rejected { return &Rejected{store.New(db, schema)} }

// Count returns how many rejections match.
func (r *Rejected) Count(ctx context.Context, f Filter) (int, error) {
	return search.Value[int](ctx, r.store, search.ByAnyMeans, search.Q(`SELECT count(*) FROM {schema}.inbox_rejected WHERE ?`, f.where()))
}

// List returns the oldest rejections that match: up to limit, which is 100 if 0
// and 1,000 at most, and fewer once their payloads pass 16 MiB. An empty page is the last.
func (r *Rejected) List(ctx context.Context, f Filter, limit int) ([]Rejection, error) {
	limit, err := search.Page{Limit: limit}.Rows()
	if err != nil {
		return nil, err
	}
	return r.list(ctx, f.where(), limit)
}

func (r *Rejected) list(ctx context.Context, where search.SQL, limit int) ([]Rejection, error) {
	type row struct {
		Rejection
		key     []byte
		headers string
	}
	rows, err := search.Query(ctx, r.store, search.ByAnyMeans, func(r *row) []any {
		return []any{&r.ID, &r.Consumer, &r.Topic, &r.EventID, &r.key, &r.Payload, &r.headers, &r.Reason, &r.RejectedAt}
	}, search.Q(`
		SELECT id, consumer, topic, coalesce(event_id::text, ?), key, payload, headers, reason, rejected_at FROM (
		  SELECT *, sum(octet_length(payload)) OVER (ORDER BY id) - octet_length(payload) AS bytes_before
		  FROM (SELECT * FROM {schema}.inbox_rejected WHERE ? ORDER BY id LIMIT ?) page) page
		WHERE bytes_before < ? ORDER BY id`, uuid.Nil.String(), where, limit, pageBytes))
	page := make([]Rejection, len(rows))
	for i, row := range rows {
		page[i] = row.Rejection
		page[i].Key = string(row.key)
		page[i].Headers, _ = store.DecodeMetadata(row.headers)
	}
	return page, err
}

// Dismiss deletes the rejections that match, and returns how many. The filter
// must name a consumer or ids; otherwise the error is [registry.ErrEmptyFilter].
func (r *Rejected) Dismiss(ctx context.Context, f Filter) (dismissed int, err error) {
	if strings.TrimSpace(f.Consumer) == "" && f.IDs == nil {
		return 0, emptyFilterError{}
	}
	for {
		ids, err := search.Query(ctx, r.store, search.ByIndex, search.Column[int64], search.Q(`
			DELETE FROM {schema}.inbox_rejected WHERE id = ANY (ARRAY(
			  SELECT id FROM {schema}.inbox_rejected WHERE ? ORDER BY id LIMIT ? FOR UPDATE)) RETURNING id`, f.where(), maxPage))
		if err != nil {
			return dismissed, err
		}
		if dismissed += len(ids); len(ids) < maxPage {
			return dismissed, nil
		}
		f.After = slices.Max(ids)
	}
}

type emptyFilterError struct{}

func (emptyFilterError) Error() string {
	return "an empty filter would dismiss every rejection; name a consumer or ids"
}

func (emptyFilterError) Unwrap() error { return registry.ErrEmptyFilter }
