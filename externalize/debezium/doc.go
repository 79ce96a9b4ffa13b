// Package debezium forwards events to Kafka by change data capture, for those
// who already run Kafka Connect. The application needs no Kafka client.
//
//	bus := modulith.New(db, modulith.Config{Externalize: debezium.Outbox(debezium.Config{})})
//
// Annotations and routes are those of package externalize. Publish writes each
// record to the table "outbox" in the caller's transaction, and Debezium's
// Outbox Event Router takes it from PostgreSQL's log to its topic. [Connector]
// returns the connector's settings.
//
// # Records
//
// A consumer sees the topic, key, partition and value that externalize.To would
// give it, and the same id, name, version, content type and W3C trace headers.
// The router needs a column for each header. So a trace header that the event
// lacks is there with a null value, and any others share [HeaderMore].
//
// # Publications
//
// A record that Publish writes has no publication, and so no archive row. Other
// events are publications of the listener "externalize.<topic>", which moves
// them to the outbox in the order of their keys:
//
//   - those that are delayed, replayed, received by an inbox, or published by a
//     process without this externalizer;
//   - those of a call in which a route fails or a record is past Config.MaxRecord.
//     That event fails as a publication, and holds its own key. In the outbox, a
//     record that Kafka refuses would stop the connector for every topic;
//   - those of a call in which a key still has such a publication, or may have.
//
// # Retention
//
// A row is deleted once it is older than Config.Retention and the connector's
// replication slot shows that Kafka has it. Until a connector first runs, and
// while it is down, every row is kept, and the bus logs a warning.
package debezium
