// Package patient makes the context the only bound on a statement, on every driver.
//
// pgx works so. bun's pgdriver gives up on an answer after 10 s by default, which
// a pass over a large table or a wait for a lock can take, and overlooks cancellation.
package patient

import (
	"context"
	"database/sql"
	"database/sql/driver"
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
	if socket := pgdriverSocket(conn); socket != nil {
		done, cut := make(chan struct{}), make(chan bool)
		go func() { cut <- watch(ctx, socket, done) }()
		defer func() {
			if close(done); <-cut {
				_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
			}
		}()
	}
	if err = do(conn); err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

func pgdriverSocket(conn *sql.Conn) (socket net.Conn) {
	_ = conn.Raw(func(raw any) error { // the caller's first statement reports a dead connection
		if c, ok := raw.(interface{ Conn() net.Conn }); ok {
			socket = c.Conn()
		}
		return nil
	})
	return socket
}

// watch lifts the deadline again and again, because pgdriver sets a new one for each
// answer, also for the connection's next user. It reports whether it closed the socket.
func watch(ctx context.Context, socket net.Conn, done <-chan struct{}) (cut bool) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return false
		case <-ticker.C:
		}
		if ctx.Err() != nil {
			_ = socket.Close()
			return true
		}
		_ = socket.SetReadDeadline(time.Time{})
	}
}
