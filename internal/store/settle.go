package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// Completion is what happens to a completed row: "archive", "mark" or "delete".
type Completion string

// Hold is why a row is set aside.
type Hold string

// The holds that a handler's outcome can cause.
const (
	HoldError   Hold = "error"   // an attempt failed
	HoldAsked   Hold = "asked"   // the handler asked to wait
	HoldUnknown Hold = "unknown" // this build can't read the row
)

// The states of an incomplete row.
const (
	Pending = "pending"
	Failed  = "failed"
	Dead    = "dead"
)

// Setback is an attempt that did not complete its row. Without a Hold, only the error is noted.
type Setback struct {
	ID       int64  `json:"id"`
	Hold     Hold   `json:"hold,omitempty"`
	State    string `json:"state,omitempty"`
	Attempts int    `json:"attempts"`
	DueInMS  *int64 `json:"due_in_ms,omitempty"` // nil: when it is resubmitted
	Error    string `json:"error"`
}

// Outcomes is what one settle stores.
type Outcomes struct {
	Done     []int64
	Setbacks []Setback
	Pin      []int64 // still running here, so nobody else may start them or their key
	Unpin    []int64
}

// Empty reports whether there is nothing to store.
func (o *Outcomes) Empty() bool { return len(o.Done)+len(o.Setbacks)+len(o.Pin)+len(o.Unpin) == 0 }

const (
	completeSQL = `SELECT {schema}.complete($1, $2::text::bigint[], $3)`
	settleSQL   = `SELECT array_to_json({schema}.settle($1, $2::text::bigint[], $3, $4::text::json, $5::text::bigint[], $6::text::bigint[], $7))::text`
)

// Settle stores outcomes and returns the ids that went dead. A row that has
// been failing for longer than giveUp does. It is safe to repeat.
func (s *Store) Settle(ctx context.Context, instance int64, o Outcomes, completion Completion, giveUp time.Duration) (dead []int64, err error) {
	var setbacks, reply sql.NullString
	if len(o.Setbacks) > 0 {
		encoded, err := json.Marshal(o.Setbacks)
		if err != nil {
			return nil, err
		}
		setbacks = sql.NullString{String: string(encoded), Valid: true}
	}
	err = s.Unserialized(ctx, s.DB.DB, func(q Querier) error {
		return q.QueryRowContext(ctx, s.settle, instance, Ints(o.Done), string(completion), setbacks,
			Ints(o.Pin), Ints(o.Unpin), giveUp.Milliseconds()).Scan(&reply)
	})
	if err != nil {
		return nil, err
	} else if !reply.Valid {
		return nil, ErrLeaseLost
	}
	err = json.Unmarshal([]byte(reply.String), &dead)
	return dead, err
}

// ErrGone means that a row was completed or deleted by somebody else.
var ErrGone = errors.New("the publication is no longer there")

// Complete completes rows as the last statement of a handler's transaction,
// which must roll back on any error.
func (s *Store) Complete(ctx context.Context, tx *sql.Tx, instance int64, ids []int64, completion Completion) error {
	var n int
	switch err := tx.QueryRowContext(ctx, s.complete, instance, Ints(ids), string(completion)).Scan(&n); {
	case err != nil:
		return err
	case n < 0:
		return ErrLeaseLost
	case n != len(ids):
		return ErrGone
	}
	return nil
}

// CountStart counts a start of each row before it happens, or clears the count after it returned.
func (s *Store) CountStart(ctx context.Context, ids []int64, starting bool) error {
	_, err := s.change(ctx, `SELECT {schema}.count_start($1::text::bigint[], $2)`, Ints(ids), starting)
	return err
}
