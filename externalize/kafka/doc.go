// Package kafka sends externalized events to Apache Kafka, through
// watermill-kafka with safe settings.
//
//	bus := modulith.New(db, modulith.Config{
//		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: brokers})),
//	})
//
// # Records
//
// The producer is idempotent, and waits for all in-sync replicas. A key goes to
// the partition that the Java client picks for it, and records without a key
// spread over all partitions. Besides the headers that package externalize
// names, each record has "_watermill_message_uuid", for Watermill's subscribers.
//
// # Failures
//
// While the cluster is down, silent or refusing the login, sends fail and the
// events wait in the registry, for as long as it takes. A missing topic waits
// in the same way, unless the cluster creates topics on demand. Each topic has
// connections of its own, so it holds up no other.
//
// A record that the broker refuses for its size or form is marked with
// [listener.Permanent], and its publication goes dead with the broker's reason.
// The topic's max.message.bytes is the size limit. Records that only shared a
// batch with it are sent again.
//
// A send that timed out may still arrive. Later sends to its topic wait until
// it has ended, so that none overtakes it.
//
// # Throughput
//
// The messages of one call go together, and concurrent calls share requests.
// None waits for a batch to fill. Each topic has up to 1 MB in flight, and a
// larger record travels alone.
package kafka
