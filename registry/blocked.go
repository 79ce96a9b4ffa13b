package registry

import (
	"cmp"
	"context"
	"slices"

	"github.com/modulith/modulith/internal/search"
)

// BlockedKey is a key that makes no progress for one listener.
type BlockedKey struct {
	// Head is the key's first publication that is set aside, without its payload.
	Head Publication
	// Waiting is the number of later publications of the key.
	Waiting int
}

// Blocked returns a page of the keys whose head matches the filter, in the order
// of listener and key. A publication holds nothing if it has no key or its listener is
// unordered, and one that is only being handed over to another instance is no fault.
// None of those is listed.
//
// Each page takes a pass over the incomplete publications, so its Limit may be up to 100,000.
func (r *Registry) Blocked(ctx context.Context, filter Filter, page Page) (keys []BlockedKey, next string, err error) {
	limit, err := search.Page(page).RowsUpTo(100_000)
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
	heads, err := r.heads(ctx, sel, after, limit+1)
	if err != nil || len(heads) == 0 {
		return nil, "", err
	}
	if len(heads) > limit {
		heads, next = heads[:limit], heads[limit-1].String()
	}
	ids := make([]int64, len(heads))
	for i, h := range heads {
		ids[i] = h.id
	}
	waiting, err := r.waitingBehind(ctx, ids)
	if err != nil {
		return nil, "", err
	}
	rows, err := search.Read[Publication](ctx, search.WithoutPayload, sel.By("IDs", search.Q(`id = ANY (?)`, search.IDs(ids))))
	for _, id := range ids {
		i, found := slices.BinarySearchFunc(rows, id, func(p Publication, id int64) int { return cmp.Compare(p.ID, id) })
		if found { // or it has just completed
			keys = append(keys, BlockedKey{Head: rows[i], Waiting: waiting[id]})
		}
	}
	return keys, next, err
}

// head is the publication that holds a key, at its listener and key.
type head struct {
	position
	id int64
}

// heads returns the first heads of a selection that follow a position. If few held rows match, it
// sorts them. Otherwise it walks the held keys in order, and soon has enough. The planner can't
// tell which is so, and either way is seconds too slow for the other case.
func (r *Registry) heads(ctx context.Context, sel search.Selection, after position, limit int) (heads []head, err error) {
	const few = 5_000
	held := search.Q(`hold <> 'handover' AND key IS NOT NULL AND (listener, key) > (?::bigint, ?::bytea) AND ? AND ?`,
		after.number, []byte(after.bytes), sel.ByListener(), sel.Where().Opaque()).
		And(search.Q(`listener <> ALL (ARRAY(SELECT id FROM {schema}.listener WHERE unordered))`))
	ids, err := search.Query(ctx, r.store, search.ByAnyMeans, search.Column[int64], search.Q(`SELECT id FROM {schema}.publication WHERE ? LIMIT ?`, held, few))
	if err != nil {
		return nil, err
	}
	maySort := "off"
	if len(ids) < few {
		held, maySort = search.Q(`id = ANY (?) AND ?`, search.IDs(ids), held.Opaque()), "on"
	}
	err = search.InTx(ctx, r.store, search.ByIndex, func(tx search.Tx) error {
		if err := tx.Exec(ctx, search.Q(`SELECT set_config('enable_sort', ?, true)`, maySort)); err != nil {
			return err
		}
		heads, err = search.Rows(ctx, tx, func(h *head) []any { return []any{&h.number, &h.bytes, &h.id} }, search.Q(`
			SELECT listener, key, id FROM {schema}.publication p WHERE ? AND NOT EXISTS (
				SELECT FROM {schema}.publication h
				WHERE h.listener = p.listener AND h.key = p.key AND h.hold <> 'handover' AND (h.key, h.id) < (p.key, p.id) OFFSET 0)
			ORDER BY listener, key LIMIT ?`, held, limit))
		return err
	})
	return heads, err
}

// waitingBehind counts the later rows of each head's key. Incomplete rows have
// no index by key, so it insists on one pass for all heads, through a hash join.
func (r *Registry) waitingBehind(ctx context.Context, heads []int64) (map[int64]int, error) {
	waiting := map[int64]int{}
	return waiting, search.InTx(ctx, r.store, search.ByAnyMeans, func(tx search.Tx) error {
		if err := tx.Exec(ctx, search.Q(`SELECT set_config('enable_nestloop', 'off', true), set_config('enable_mergejoin', 'off', true)`)); err != nil {
			return err
		}
		var head int64
		var n int
		return tx.Each(ctx, search.Q(`
			SELECT h.id, count(*) FROM {schema}.publication h JOIN {schema}.publication p USING (listener, key)
			WHERE h.id = ANY (?) AND p.id > h.id AND p.completed_at IS NULL GROUP BY h.id`, search.IDs(heads)),
			[]any{&head, &n}, func() { waiting[head] = n })
	})
}
