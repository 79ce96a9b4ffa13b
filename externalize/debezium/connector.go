package debezium

import (
	"errors"
	"strconv"
	"strings"

	"github.com/modulith/modulith/internal/store"
)

// Connector returns the settings of a Debezium PostgreSQL connector for the
// outbox of a schema, which is "modulith" if blank. The file connector.json
// holds them for the defaults.
//
// Add database.hostname, database.port, database.dbname, database.user and
// database.password, and PUT them as JSON to /connectors/{name}/config of Kafka
// Connect, once the schema is migrated.
func Connector(schema string, config Config) (map[string]string, error) {
	s := store.New(nil, schema)
	config = config.withDefaults(s.Schema)
	if err := errors.Join(append(config.check(), s.CheckName())...); err != nil {
		return nil, err
	}
	table := s.Schema + ".outbox"
	exactly := `(?-i)` + s.Schema + `\.outbox` // Debezium ignores case unless told
	placements := []string{"id:header:_watermill_message_uuid", "more_headers:header:" + HeaderMore}
	for _, c := range headerColumns() {
		placements = append(placements, c.column+":header:"+c.header)
	}
	return map[string]string{
		"name":            config.Slot,
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"topic.prefix":    config.Slot,
		"plugin.name":     "pgoutput",
		"slot.name":       config.Slot,
		"slot.failover":   "true",

		// The default publication covers every table, which makes PostgreSQL
		// refuse updates of those that have no primary key.
		"publication.name":            config.Slot,
		"publication.autocreate.mode": "filtered",
		"table.include.list":          exactly + "," + exactly + "_heartbeat",
		"skipped.operations":          "u,d,t",
		"message.prefix.exclude.list": ".*",

		// Rows from before the first start, or from before a lost slot, are
		// read from the table. Its physical order is not that of the events.
		"snapshot.mode":                                "when_needed",
		"offset.mismatch.strategy":                     "trust_offset",
		"snapshot.include.collection.list":             exactly,
		"snapshot.select.statement.overrides":          table,
		"snapshot.select.statement.overrides." + table: s.SQL(`SELECT * FROM {schema}.outbox ORDER BY seq`),
		"snapshot.fetch.size":                          "100",
		"max.queue.size.in.bytes":                      strconv.Itoa(64 << 20),

		// Retention takes the slot's position for what Kafka has acknowledged.
		"lsn.flush.mode":         "connector",
		"errors.tolerance":       "none",
		"heartbeat.interval.ms":  "10000",
		"heartbeat.action.query": s.SQL(`UPDATE {schema}.outbox_heartbeat SET at = now()`),

		// A missing topic, that of the heartbeats included, would hold up all others.
		"topic.creation.default.partitions":         "-1",
		"topic.creation.default.replication.factor": "-1",
		"producer.override.enable.idempotence":      "true",
		"producer.override.max.request.size":        strconv.Itoa(max(config.MaxRecord, 1<<20)),

		"transforms":             "outbox",
		"transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
		"transforms.outbox.route.topic.replacement":           "${routedByValue}",
		"transforms.outbox.table.field.event.key":             "key",
		"transforms.outbox.table.fields.additional.placement": strings.Join(placements, ","),
		"extended.headers.enabled":                            "false",

		// Records pass as bytes. The delegates take the heartbeats.
		"header.converter":                        "org.apache.kafka.connect.storage.StringConverter",
		"key.converter":                           "io.debezium.converters.BinaryDataConverter",
		"key.converter.delegate.converter.type":   "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                         "io.debezium.converters.BinaryDataConverter",
		"value.converter.delegate.converter.type": "org.apache.kafka.connect.json.JsonConverter",
	}, nil
}
