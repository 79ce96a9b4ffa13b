package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Snapshot tells which transactions have finished.
type Snapshot struct {
	next    uint64
	running []uint64 // ascending
}

// Finished reports whether a transaction has committed or rolled back.
func (s Snapshot) Finished(xid uint64) bool {
	_, running := slices.BinarySearch(s.running, xid)
	return xid < s.next && !running
}

// Snapshot returns the database's current snapshot.
func (s *Store) Snapshot(ctx context.Context) (Snapshot, error) {
	var text string
	if err := s.DB.DB.QueryRowContext(ctx, `SELECT pg_current_snapshot()::text`).Scan(&text); err != nil {
		return Snapshot{}, err
	}
	return ParseSnapshot(text)
}

// ParseSnapshot reads "xmin:xmax:running,running".
func ParseSnapshot(text string) (Snapshot, error) {
	var xids []uint64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return Snapshot{}, err
		}
		xids = append(xids, xid)
	}
	return Snapshot{next: xids[1], running: xids[2:]}, nil
}

// BeatNotice is the notification that shards can move.
const BeatNotice = "beat"

// Notify sends a hint to every instance that listens. It must never be called
// in a publisher's transaction: NOTIFY serialises the commits that use it.
func (s *Store) Notify(ctx context.Context, notice string) error {
	_, err := s.DB.DB.ExecContext(ctx, `SELECT pg_notify($1, $2)`, s.Schema, notice)
	return err
}

// ErrCannotListen means that the driver is not pgx, or that a pooler stands before the server.
var ErrCannotListen = errors.New("this connection can't listen")

// pgxConn is a connection of pgx's driver for database/sql.
type pgxConn interface{ Conn() *pgx.Conn }

// Listen holds a connection and calls heard for each notice, and with "" once
// it listens. It returns when ctx ends or the connection breaks or goes silent.
func (s *Store) Listen(ctx context.Context, patience time.Duration, heard func(notice string)) error {
	conn, err := s.DB.DB.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		raw, ok := driverConn.(pgxConn)
		if !ok {
			return ErrCannotListen
		}
		// ErrBadConn closes the connection, so that none that listens returns to the pool.
		return errors.Join(s.listen(ctx, raw.Conn(), patience, heard), driver.ErrBadConn)
	})
}

func (s *Store) listen(ctx context.Context, conn *pgx.Conn, patience time.Duration, heard func(string)) error {
	within := func(do func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return do(ctx)
	}
	err := within(func(ctx context.Context) error {
		// A pooler makes up its own process id. LISTEN through it would send notices to other clients.
		var pid uint32
		if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid); err != nil {
			return err
		} else if pid != conn.PgConn().PID() {
			return ErrCannotListen
		}
		_, err := conn.Exec(ctx, s.SQL(`LISTEN {schema}`))
		return err
	})
	if err == nil {
		heard("")
	}
	for err == nil {
		err = within(func(ctx context.Context) error {
			for {
				notice, err := conn.WaitForNotification(ctx)
				if err != nil {
					return err
				}
				heard(notice.Payload)
			}
		})
		if errors.Is(err, context.DeadlineExceeded) {
			err = within(conn.Ping)
		}
	}
	return err
}
