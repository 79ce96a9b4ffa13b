package search

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// One transaction changes no more than this.
const (
	batchRows  = 2_000
	batchBytes = 32 << 20
)

// Option changes how bulk work runs.
type Option func(*Job)

// Job is one call's bulk work, which may span several tables.
type Job struct {
	DryRun   bool
	Progress func(done int)
	By       string // who asked for a discard
	Done     int    // rows so far
}

// NewJob returns a job with the given options.
func NewJob(options []Option) *Job {
	job := &Job{Progress: func(int) {}}
	for _, apply := range options {
		apply(job)
	}
	return job
}

// Add counts rows as done.
func (j *Job) Add(rows int) {
	j.Done += rows
	j.Progress(j.Done)
}

// Ref is a row's id, with the bytes that reading or copying it takes.
type Ref struct {
	ID   int64
	Size int
}

const sizeSQL = `octet_length(payload) + coalesce(octet_length(metadata), 0)`

func (sel Selection) refs(ctx context.Context, w Window, order Order) ([]Ref, error) {
	return Query(ctx, sel.store, ByIndex, func(r *Ref) []any { return []any{&r.ID, &r.Size} },
		Q(`SELECT * FROM (SELECT id, `+sizeSQL+` FROM ? WHERE ? OFFSET 0) r ORDER BY id `+string(order), sel.From(), w.Where))
}

// take returns the ids of the first refs that fit the limits, and at least one if there is one.
func take(refs []Ref, rows, bytes int) []int64 {
	var ids []int64
	for _, ref := range refs {
		if bytes -= ref.Size; len(ids) == rows || bytes < 0 && len(ids) > 0 {
			break
		}
		ids = append(ids, ref.ID)
	}
	return ids
}

// Batches calls do with the selection's ids, a transaction's worth at a time.
// No id comes twice. A window without a match gives an empty batch.
func (sel Selection) Batches(ctx context.Context, order Order, do func(ids []int64) error) error {
	for w, err := range sel.Windows(ctx, order, 0) {
		if err != nil {
			return err
		}
		refs, err := sel.refs(ctx, w, order)
		if err != nil {
			return err
		}
		if err := inBatches(refs, do); err != nil {
			return err
		}
	}
	return nil
}

// inBatches calls do at least once.
func inBatches(refs []Ref, do func(ids []int64) error) error {
	for {
		ids := take(refs, batchRows, batchBytes)
		if err := do(ids); err != nil || len(ids) == len(refs) {
			return err
		}
		refs = refs[len(ids):]
	}
}

// Change is a statement to run on every row of a selection.
type Change struct {
	// Statement returns the statement for the rows whose ids are in the array
	// locked. It must return the id of each row that it changes.
	Statement func(locked SQL) SQL
	Order     Order
	// SkipLocked leaves out rows that another transaction holds. Otherwise they are waited for.
	SkipLocked bool
}

// Delete returns the change that deletes rows from the selection's table.
func (sel Selection) Delete() Change { return DeleteFrom(sel.from, "id") }

// DeleteFrom returns the change that deletes rows from a table, whose column holds their ids.
func DeleteFrom(table, column string) Change {
	return Change{Order: OldestFirst, Statement: func(locked SQL) SQL {
		return Q(`DELETE FROM `+table+` WHERE `+column+` = ANY (?) RETURNING `+column, locked)
	}}
}

// Apply runs a change in batches, and adds the rows that it changed to the job.
func (sel Selection) Apply(ctx context.Context, job *Job, change Change) error {
	if job.DryRun {
		return sel.Count(ctx, job)
	}
	return sel.Batches(ctx, change.Order, func(ids []int64) error {
		if len(ids) == 0 {
			job.Add(0)
			return nil
		}
		return sel.applyTo(ctx, job, change, ids)
	})
}

// applyTo never waits for a lock, so it can't deadlock: it changes the rows that are free, commits,
// and comes back for the others. The condition is checked again once a row is locked.
func (sel Selection) applyTo(ctx context.Context, job *Job, change Change, ids []int64) error {
	const pause, patience = 20 * time.Millisecond, 30 * time.Second
	matching := func() SQL {
		return Q(`SELECT id FROM ? WHERE id = ANY (?) AND ?`, sel.From(), IDs(ids), sel.narrow.And(sel.rest).Opaque())
	}
	for began := time.Now(); ; {
		changed, err := Query(ctx, sel.store, ByIndex, Column[int64], change.Statement(Q(`ARRAY(? FOR UPDATE SKIP LOCKED)`, matching())))
		if err != nil {
			return err
		}
		job.Add(len(changed))
		if change.SkipLocked || len(changed) == len(ids) {
			return nil
		}
		if ids, err = Query(ctx, sel.store, ByIndex, Column[int64], matching()); err != nil || len(ids) == 0 {
			return err
		} else if time.Since(began) > patience {
			return fmt.Errorf("%w: %d of the %s, from id %d, for over %v; end it and repeat this call", ErrLocked, len(ids), sel.name, slices.Min(ids), patience)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
