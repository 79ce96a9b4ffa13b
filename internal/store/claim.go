package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"net"
	"strconv"
	"time"

	"github.com/uptrace/bun"
)

// Claim marks a handler's transaction as an instance's, before the handler can lock anything. The
// server ends it when that instance leaves or is taken over, or when it has been idle for timeout.
func (s *Store) Claim(ctx context.Context, tx *sql.Tx, instance int64, timeout time.Duration) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock_shared($1), set_config('idle_in_transaction_session_timeout', $2, true)`,
		^instance, milliseconds(timeout))
	return err
}

func milliseconds(d time.Duration) string {
	return strconv.FormatInt(min(d.Milliseconds(), math.MaxInt32), 10)
}

// Claimed is a connection whose transactions need no Claim. It must end with Release or Break.
type Claimed struct {
	bun.Conn
	socket   net.Conn
	instance int64
	timeout  string // the session's own
}

// ClaimConn is Claim for a whole session, which saves each transaction a statement. It returns nil
// if that fails, or if the session may be a pooler's, which would pass the claim on to other clients.
func (s *Store) ClaimConn(ctx context.Context, instance int64, timeout time.Duration) *Claimed {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return nil
	}
	c, pid := &Claimed{Conn: conn, instance: instance}, int64(0)
	err = conn.Raw(func(driverConn any) error {
		if raw, ok := driverConn.(pgxConn); ok {
			c.socket, pid = raw.Conn().PgConn().Conn(), int64(raw.Conn().PgConn().PID())
		}
		return nil
	})
	if err == nil && c.socket != nil {
		// A pooler makes up its own process id.
		err = conn.Conn.QueryRowContext(ctx, `
			SELECT current_setting('idle_in_transaction_session_timeout'),
				pg_advisory_lock_shared($1)::text, set_config('idle_in_transaction_session_timeout', $2, false)
			WHERE pg_backend_pid() = $3::bigint`, ^instance, milliseconds(timeout), pid).Scan(&c.timeout, new(string), new(string))
		if err == nil {
			return c
		}
	}
	c.end(err == nil || errors.Is(err, sql.ErrNoRows))
	return nil
}

// Release gives the connection back to the pool as it was, or else closes it.
func (c *Claimed) Release(ctx context.Context) {
	_, err := c.Conn.Conn.ExecContext(ctx, `SELECT pg_advisory_unlock_shared($1), set_config('idle_in_transaction_session_timeout', $2, false)`,
		^c.instance, c.timeout)
	c.end(err == nil)
}

func (c *Claimed) end(reusable bool) {
	if !reusable {
		_ = c.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = c.Close()
}

// Break ends the session after a transaction whose context ended, and keeps it out of the pool.
func (c *Claimed) Break() {
	// database/sql may still be rolling back. It then discards the connection
	// itself, and a method that is called at that very moment panics.
	defer func() { _ = recover() }()
	_ = c.socket.Close()
	c.end(false)
}
