package debezium

import (
	"context"

	"github.com/modulith/modulith/internal/search"
)

// tend is the job that every instance runs each minute.
func (o *outbox) tend(ctx context.Context) error {
	if err := o.warnIfUnread(ctx); err != nil {
		return err
	}
	relayed, err := o.probe(ctx)
	if err != nil || relayed == 0 {
		return err
	}
	return o.expire(ctx, relayed)
}

func (o *outbox) slot() search.SQL {
	return search.Q(`pg_replication_slots WHERE slot_name::text = ? AND database = current_database()`, o.config.Slot)
}

// warnIfUnread warns once for each absence of the connector.
func (o *outbox) warnIfUnread(ctx context.Context) error {
	unread, err := search.Value[bool](ctx, o.store, search.ByAnyMeans,
		search.Q(`SELECT EXISTS (SELECT FROM {schema}.outbox) AND NOT EXISTS (SELECT FROM ? AND active)`, o.slot()))
	if err == nil && o.warned.Swap(unread) != unread && unread {
		o.app.Logger.Warn("modulith: no connector is reading the outbox, so its events wait; start the one from debezium.Connector", "slot", o.config.Slot)
	}
	return err
}

// probe returns a transaction id below which all rows are in Kafka, or 0 if there is no news.
//
// It notes the end of the log, and the writers that have ended. The connector moves its slot past
// that place only when Kafka has acknowledged everything before it, the snapshot included. But a
// new slot is born past it, with nothing sent. So a probe counts only once the next one is passed too.
func (o *outbox) probe(ctx context.Context) (relayed int64, err error) {
	err = search.InTx(ctx, o.store, search.ByAnyMeans, func(tx search.Tx) error {
		// A probe from the future came with a dump of another server.
		err := tx.Exec(ctx, search.Q(`DELETE FROM {schema}.outbox_progress WHERE probe_lsn > pg_current_wal_insert_lsn() OR probe_xid > `+nextXID))
		if err != nil {
			return err
		}
		return tx.Each(ctx, search.Q(`
			WITH slot AS (SELECT slot_name, confirmed_flush_lsn FROM ? AND confirmed_flush_lsn IS NOT NULL)
			INSERT INTO {schema}.outbox_progress AS p (slot, probe_lsn, probe_xid)
			SELECT slot_name, pg_current_wal_insert_lsn(), pg_snapshot_xmin(pg_current_snapshot())::text::bigint FROM slot
			ON CONFLICT (slot) DO UPDATE
			SET (probe_lsn, probe_xid, passed_xid, relayed_xid) = (excluded.probe_lsn, excluded.probe_xid, p.probe_xid, p.passed_xid)
			WHERE p.probe_lsn < (SELECT confirmed_flush_lsn FROM slot)
			RETURNING relayed_xid`, o.slot()), []any{&relayed}, func() {})
	})
	return relayed, err
}

// nextXID is above the writer of every visible row, unless the row came with a dump.
const nextXID = `pg_snapshot_xmax(pg_current_snapshot())::text::bigint`

// expire deletes old rows that are in Kafka. It looks only at the start of the table, so a run with nothing to do is short.
func (o *outbox) expire(ctx context.Context, relayed int64) error {
	for {
		deleted, err := search.Value[int](ctx, o.store, search.ByIndex, search.Q(`
			WITH expired AS (
				DELETE FROM {schema}.outbox WHERE seq = ANY (ARRAY(
					SELECT seq FROM {schema}.outbox WHERE seq = ANY (ARRAY(SELECT seq FROM {schema}.outbox ORDER BY seq LIMIT 2000))
						AND (xid < ?::bigint OR xid >= `+nextXID+`) AND created_at < {schema}.clock() - ?::bigint * interval '1 microsecond'
					FOR UPDATE SKIP LOCKED))
				RETURNING 1)
			SELECT count(*) FROM expired`, relayed, o.config.Retention.Microseconds()))
		if err != nil || deleted == 0 {
			return err
		}
	}
}
