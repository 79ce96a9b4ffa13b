package debezium

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/externalize/internal/record"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// HeaderMore is the header that holds all those which have no column in the
// outbox: a route's own, and a propagator's other than traceparent, tracestate
// and baggage. Read it with [net/url.ParseQuery]. It is null if there are none.
const HeaderMore = record.HeaderMore

type headerColumn struct{ header, column string }

func headerColumns() []headerColumn {
	return []headerColumn{
		{record.HeaderEvent, "type"}, {record.HeaderVersion, "version"}, {record.HeaderContentType, "content_type"},
		{"traceparent", "traceparent"}, {"tracestate", "tracestate"}, {"baggage", "baggage"},
	}
}

// The rows' numbers are drawn after ORDER BY, so they follow the order of the records.
const insertSQL = `
INSERT INTO {schema}.outbox (id, aggregatetype, aggregateid, key, payload, type, version, content_type, traceparent, tracestate, baggage, more_headers)
SELECT id, aggregatetype, aggregateid, decode(key, 'base64'), decode(payload, 'base64'),
  type, version, content_type, traceparent, tracestate, baggage, more_headers
FROM ROWS FROM (json_to_recordset($1::text::json) AS (id uuid, aggregatetype text, aggregateid text, key text, payload text,
  type text, version text, content_type text, traceparent text, tracestate text, baggage text, more_headers text)) WITH ORDINALITY
ORDER BY ordinality`

// statementBytes is how many bytes of records fill a statement.
const statementBytes = 4 << 20

// write inserts records in the transaction db. If one is too large, it inserts none.
func (o *outbox) write(ctx context.Context, db bun.IDB, records []*record.Record) error {
	var statements [][]row
	filled := statementBytes
	for _, r := range records {
		row, size := rowOf(r)
		if size > o.config.MaxRecord {
			return listener.Permanent(fmt.Errorf(
				"%w: the record of %s for topic %q takes %d bytes, and debezium.Config.MaxRecord is %d; store the bulk elsewhere, or raise that limit and the topic's",
				wiring.ErrTooLarge, row["type"], r.Topic, size, o.config.MaxRecord))
		}
		if filled >= statementBytes {
			statements, filled = append(statements, nil), 0
		}
		last := len(statements) - 1
		statements[last], filled = append(statements[last], row), filled+size
	}
	for _, rows := range statements {
		encoded, err := json.Marshal(rows)
		if err == nil {
			_, err = db.(bun.Tx).Tx.ExecContext(ctx, o.insertSQL, string(encoded))
		}
		if err != nil {
			return fmt.Errorf("writing to the outbox: %w", err)
		}
	}
	return nil
}

// A row holds values by column, with bytes in base64. The other columns are NULL.
type row map[string]string

// rowOf moves a record's content into a row, and returns with it no less than its size in Kafka.
func rowOf(r *record.Record) (_ row, size int) {
	size = framing + len(r.Key) + len(r.Value)
	columns := row{"id": r.Headers[record.HeaderID], "aggregatetype": r.Topic, "payload": base64.StdEncoding.EncodeToString(r.Value)}
	delete(r.Headers, record.HeaderID)
	if r.Key != "" {
		columns["key"], columns["aggregateid"] = base64.StdEncoding.EncodeToString([]byte(r.Key)), store.CleanText(r.Key)
	}
	for _, c := range headerColumns() {
		// What a text column would change goes with the rest, where any bytes survive.
		if value, ok := r.Headers[c.header]; ok && value == store.CleanText(value) {
			columns[c.column] = value
			size += len(value)
			delete(r.Headers, c.header)
		}
	}
	if more := store.EncodeMetadata(r.Headers); more != "" {
		columns["more_headers"] = more
		size += len(more)
	}
	return columns, size
}
