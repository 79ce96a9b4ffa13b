package dispatch

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/store"
)

// A worker with a backlog keeps one connection from this transaction of a run to that one. Then
// it gives it back, so that the pool's limits on a connection's life still count.
const keepConnFrom, keepConnTo = 3, 1000

// transact is the worker's Transact. If the commit fails, it may have happened all the same;
// what follows then finds the rows gone, and changes nothing.
func (w *worker) transact(ctx context.Context, fn func(context.Context, bun.Tx) error) (err error) {
	idle := w.Timeout + time.Second
	// A pool's hooks may prepare a connection for the tenant in its taker's context.
	if metadata := w.rows[0].Metadata; metadata != w.metadata {
		w.releaseConn()
		w.metadata = metadata
	}
	if w.transactions++; w.transactions == keepConnFrom {
		w.conn = w.t.Store.ClaimConn(ctx, w.t.id, idle)
	}
	runInTx := w.t.Store.DB.RunInTx
	if w.conn != nil {
		runInTx = w.conn.RunInTx
	}
	begun := false
	err = errGoexit // unless it returns
	defer func() {
		if err != nil && ctx.Err() != nil && w.conn != nil {
			w.conn.Break()
			w.conn = nil
		}
		if err != nil || w.transactions == keepConnTo {
			w.releaseConn()
		}
	}()
	err = runInTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(ctx context.Context, tx bun.Tx) error {
		if w.conn == nil {
			if err := w.t.Store.Claim(ctx, tx.Tx, w.t.id, idle); err != nil {
				return err
			}
		}
		begun = true
		if err := fn(ctx, tx); err != nil {
			return err
		}
		err := w.t.Store.Complete(ctx, tx.Tx, w.t.id, w.ids(), w.t.Completion)
		if store.SQLState(err) == "25P02" {
			return fmt.Errorf("the handler returned nil after one of its statements failed; return that error: %w", err)
		}
		return err
	})
	if !begun {
		return &UnavailableError{fmt.Errorf("beginning a transaction: %w", err)}
	}
	return err
}

// releaseConn ends the worker's run of transactions.
func (w *worker) releaseConn() {
	if w.conn != nil {
		ctx, cancel := context.WithTimeout(w.t.ctx, w.t.patience())
		defer cancel()
		w.conn.Release(ctx)
	}
	w.conn, w.transactions = nil, 0
}
