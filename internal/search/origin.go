package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/modulith/modulith/internal/store"
)

// A replay gives a row a new id, and its event's older rows may expire. So the copy keeps its origin.
const (
	originEntry = `&` + store.Origin + `=`
	originSQL   = `nullif(split_part(metadata, '` + originEntry + `', 2), '')::bigint`

	// Place is a row's place in the order of first publication. Its id breaks ties.
	Place = `coalesce(` + originSQL + `, id)`
	// MetadataOfCopy is the metadata for a copy of a row, which keeps the row's Place.
	MetadataOfCopy = `split_part(coalesce(metadata, ''), '` + originEntry + `', 1) || '` + originEntry + `' || ` + Place
)

// A copied row is one that a replay wrote.
type copied struct {
	Ref
	origin int64
}

// BatchesByPlace is Batches, oldest first by Place. It holds a Ref to each copied row in memory.
func (sel Selection) BatchesByPlace(ctx context.Context, do func(ids []int64) error) error {
	copies, err := sel.copies(ctx)
	if err != nil {
		return err
	}
	firsts := sel.And(Q(originSQL + ` IS NULL`))
	for w, err := range firsts.Windows(ctx, OldestFirst, 0) {
		if err != nil {
			return err
		}
		refs, err := firsts.refs(ctx, w, OldestFirst)
		if err != nil {
			return err
		}
		merged := make([]Ref, 0, len(refs))
		for _, ref := range refs {
			for ; len(copies) > 0 && copies[0].origin < ref.ID; copies = copies[1:] {
				merged = append(merged, copies[0].Ref)
			}
			merged = append(merged, ref)
		}
		if err := inBatches(merged, do); err != nil {
			return err
		}
	}
	if len(copies) == 0 {
		return nil
	}
	last := make([]Ref, len(copies))
	for i, c := range copies {
		last[i] = c.Ref
	}
	return inBatches(last, do)
}

// copies returns the selection's copied rows, by Place.
func (sel Selection) copies(ctx context.Context) (all []copied, _ error) {
	for w, err := range sel.And(Q(originSQL+` IS NOT NULL`)).Windows(ctx, OldestFirst, 0) {
		if err != nil {
			return nil, err
		}
		found, err := Query(ctx, sel.store, ByIndex, func(c *copied) []any { return []any{&c.ID, &c.Size, &c.origin} },
			Q(`SELECT id, `+sizeSQL+`, `+originSQL+` FROM ? WHERE ?`, sel.From(), w.Where))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b copied) int { return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}
