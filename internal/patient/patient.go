// Package patient makes the context the only bound on a statement, on every driver.
//
// pgx works so. bun's pgdriver gives up on an answer after 10 s by default, which
// a pass over a large table or a wait for a lock can take, and overlooks cancellation.
package patient

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"time"
)

// tick is how late a cancellation may be noticed. A shorter read timeout still applies.
const tick = 100 * time.Millisecond

// Run calls do with a connection whose statements last until they are done or ctx ends.
// If ctx has ended, do's error wraps ctx's.
func Run(ctx context.Context, db *sql.DB, do func(*sql.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var impatient pgdriverConn
	_ = conn.Raw(func(raw any) error { // the caller's first statement reports a dead connection
		impatient, _ = raw.(pgdriverConn)
		return nil
	})
	if impatient != nil {
		done := make(chan struct{})
		go watch(ctx, impatient, done)
		defer func() { done <- struct{}{} }()
	}
	if err = do(conn); err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// pgdriverConn is a connection of pgdriver. Its Close is safe at any time, and keeps it out of the pool.
type pgdriverConn interface {
	Conn() net.Conn
	Close() error
}

// watch lifts the deadline again and again, because pgdriver sets a new one
// for each answer, also for the connection's next user.
func watch(ctx context.Context, conn pgdriverConn, done <-chan struct{}) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		if ctx.Err() != nil {
			_ = conn.Close()
		} else {
			_ = conn.Conn().SetReadDeadline(time.Time{})
		}
	}
}
