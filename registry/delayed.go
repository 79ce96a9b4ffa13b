package registry

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
)

// DelayedEvent is an event that gets its publications when it is due.
type DelayedEvent struct {
	EventID uuid.UUID
	Event   string
	Version int
	Key     string
	Size    int // of the payload, in bytes
	DueAt   time.Time
	// Listener is the one listener that gets it, or empty for its subscribers in general.
	Listener string
}

// Delayed returns a page of the delayed events that match, the soonest first.
// The filter may set Event, Key and EventID.
func (r *Registry) Delayed(ctx context.Context, filter Filter, page Page) (events []DelayedEvent, next string, err error) {
	limit, err := search.Page(page).Rows()
	if err != nil {
		return nil, "", err
	}
	sel, err := search.Select(ctx, r.store, search.Delayed(), search.Filter(filter))
	if err != nil {
		return nil, "", err
	}
	where := sel.Where()
	if page.After != "" {
		var after position
		var dueAt time.Time
		if after.parse(page) != nil || dueAt.UnmarshalBinary([]byte(after.bytes)) != nil {
			return nil, "", search.Page(page).BadCursor()
		}
		where = where.And(search.Q(`(due_at, id) > (?::timestamptz, ?::bigint)`, dueAt, after.number))
	}
	type row struct {
		DelayedEvent
		id int64
	}
	rows, err := search.Query(ctx, r.store, search.ByAnyMeans, func(e *row) []any {
		return []any{&e.id, &e.EventID, &e.Event, &e.Version, &e.Key, &e.Size, (*search.Time)(&e.DueAt), &e.Listener}
	}, search.Q(`
		SELECT id, event_id::text, event, version, coalesce(key, ''), octet_length(payload), due_at,
			coalesce((SELECT name FROM {schema}.listener l WHERE l.id = only_listener), '')
		FROM {schema}.delayed WHERE ? ORDER BY due_at, id LIMIT ?`, where, limit+1))
	if len(rows) > limit {
		last := rows[limit-1]
		dueAt, _ := last.DueAt.MarshalBinary() // it can't fail in UTC
		rows, next = rows[:limit], position{last.id, string(dueAt)}.String()
	}
	for _, row := range rows {
		events = append(events, row.DelayedEvent)
	}
	return events, next, err
}
