// Package interop tests the library against real peers: Apache Kafka, Debezium
// on Kafka Connect, PgBouncer and the newest PostgreSQL.
//
//	go test -tags interop ./interop/...
//
// It needs Java 17 or newer, Maven, micromamba, pgbouncer and kcat. The first
// run downloads the rest into modulith-interop in the user's cache folder.
// Every server listens on loopback, and ends with the tests.
package interop
