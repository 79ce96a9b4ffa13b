package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/bench/system"
)

// historyTrial runs a drain and then a flow beside many completed rows.
func historyTrial(o options, name string, mark bool, completed int) *trial {
	setup, backlog := system.Setup{Work: system.Nothing, Mark: mark}, system.Backlog{Events: o.count(200_000)}
	flowing := setup
	flowing.Pace = system.Flow
	return &trial{name: name, long: true, run: func(ctx context.Context, l *lab, sys system.System) (figures, error) {
		return l.fresh(ctx, sys, setup, system.Backlog{}, func(db database) (figures, error) {
			if err := addHistory(ctx, sys, db, setup, completed); err != nil {
				return nil, fmt.Errorf("store the completed rows: %w", err)
			}
			if err := l.prepareInPlace(ctx, sys, db, setup, backlog); err != nil {
				return nil, err
			}
			// Counting the history too, before and after each part, would take longer than the part.
			sys.Completed += fmt.Sprint(" AND id > ", completed+1)
			drained, err := withApp(ctx, sys, db, setup, func(s session) (figures, error) { return s.drain(ctx, backlog.Events, patience) })
			if err != nil {
				return nil, err
			}
			flowed, err := withApp(ctx, sys, db, flowing, func(s session) (figures, error) { return s.flow(ctx, o, o.flatOut(o.flow)) })
			return figures{rate: drained[rate], flowRate: flowed[rate]}, err
		})
	}}
}

// addHistory delivers one event, and copies its completed row in SQL, each
// copy with its own id, event id and key. Delivering millions would take minutes.
func addHistory(ctx context.Context, sys system.System, db database, setup system.Setup, rows int) error {
	_, err := withApp(ctx, sys, db, setup, func(s session) (figures, error) {
		if err := s.Install(ctx); err != nil {
			return nil, err
		}
		return nil, s.Fill(ctx, system.Backlog{Events: 1})
	})
	if err != nil {
		return err
	}
	if _, err := withApp(ctx, sys, db, setup, func(s session) (figures, error) { return s.drain(ctx, 1, patience) }); err != nil {
		return err
	}
	table := "modulith.archive"
	if setup.Mark {
		table = "modulith.publication"
	}
	var columns string
	err = db.QueryRow(ctx, `SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'event_id', 'key')`, table).Scan(&columns)
	if err != nil {
		return err
	}
	statement := fmt.Sprintf(`INSERT INTO %[1]s (id, event_id, key, %[2]s) OVERRIDING SYSTEM VALUE
		SELECT n, lpad(to_hex(n), 32, '0')::uuid, ('customer-' || n)::bytea, %[2]s
		FROM (SELECT *, generate_series($1::bigint, $2::bigint) AS n FROM %[1]s WHERE id = 1) copies`, table, columns)
	var halves errgroup.Group
	halves.Go(func() error { return copyRows(ctx, db.url, statement, 2, rows/2+1) })
	halves.Go(func() error { return copyRows(ctx, db.url, statement, rows/2+2, rows+1) })
	if err := halves.Wait(); err != nil {
		return err
	}
	_, err = db.Exec(ctx, "SELECT setval(pg_get_serial_sequence('modulith.publication', 'id'), $1)", rows+1)
	return err
}

func copyRows(ctx context.Context, url, statement string, first, last int) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	tag, err := conn.Exec(ctx, statement, first, last)
	if err == nil && tag.RowsAffected() != int64(last-first+1) {
		err = fmt.Errorf("stored %d rows, not %d", tag.RowsAffected(), last-first+1)
	}
	return err
}
