package registry

import (
	"context"
	"slices"

	"github.com/modulith/modulith/internal/search"
)

// BlockedKey is a key that makes no progress for one listener.
type BlockedKey struct {
	// Head is the key's first publication that is set aside, without its payload.
	Head Publication
	// Waiting is the number of later publications of the key. Those of a
	// listener that is unordered don't in fact wait.
	Waiting int
}

// Blocked returns a page of the keys whose head matches the filter, in the order
// of listener and key. A publication without a key holds nothing, and one that is
// only being handed over to another instance is no fault, so neither is listed.
func (r *Registry) Blocked(ctx context.Context, filter Filter, page Page) (keys []BlockedKey, next string, err error) {
	limit, err := search.Page(page).Rows()
	if err != nil {
		return nil, "", err
	}
	var after position
	if err := after.parse(page); err != nil {
		return nil, "", err
	}
	sel, err := search.Select(ctx, r.store, search.Incomplete(), search.Filter(filter))
	if err != nil {
		return nil, "", err
	}
	type head struct {
		position
		id      int64
		waiting int
	}
	// Incomplete rows have no index by key, so one pass counts for the whole page.
	heads, err := search.Query(ctx, r.store, search.ByAnyMeans, func(h *head) []any { return []any{&h.number, &h.bytes, &h.id, &h.waiting} }, search.Q(`
		WITH head AS MATERIALIZED (
			SELECT listener, key, id FROM (
				SELECT DISTINCT ON (listener, key) listener, key, id, event, event_id, state, published_at, completed_at FROM {schema}.publication
				WHERE hold IS NOT NULL AND (listener, key) > (?::bigint, ?::bytea) AND (key IS NOT NULL AND hold <> 'handover') IS TRUE AND ?
				ORDER BY listener, key, id) h
			WHERE ? LIMIT ?),
		behind AS MATERIALIZED (
			SELECT listener, key, id FROM {schema}.publication
			WHERE completed_at IS NULL AND key IN (SELECT key FROM head) IS TRUE)
		SELECT listener, key, min(id), count(*) - 1 FROM (
			SELECT *, max(id) FILTER (WHERE first) OVER (PARTITION BY listener, key) AS head FROM (
				SELECT *, true AS first FROM head UNION ALL SELECT *, false FROM behind) r) r
		WHERE first OR id > head GROUP BY listener, key ORDER BY listener, key`,
		after.number, []byte(after.bytes), sel.ByListener(), sel.Where().Opaque(), limit+1))
	if err != nil {
		return nil, "", err
	}
	if len(heads) > limit {
		heads, next = heads[:limit], heads[limit-1].String()
	}
	ids := make([]int64, len(heads))
	for i, h := range heads {
		ids[i] = h.id
	}
	rows, err := search.Read[Publication](ctx, search.WithoutPayload, sel.Through(search.Q(`id = ANY (?)`, search.IDs(ids))))
	for _, h := range heads {
		if i := slices.IndexFunc(rows, func(p Publication) bool { return p.ID == h.id }); i >= 0 { // or it has just completed
			keys = append(keys, BlockedKey{Head: rows[i], Waiting: h.waiting})
		}
	}
	return keys, next, err
}
