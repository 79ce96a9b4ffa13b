// Package externalize forwards events to Kafka, or to any other broker that has
// a Watermill publisher.
//
// # Annotations and routes
//
// A blank field names an event's topic, and the event's key is the record's:
//
//	type InvoiceIssued struct {
//		_         struct{} `externalize:"invoices"`
//		InvoiceID int64    `json:"invoiceId" event:"key"`
//	}
//
//	bus := modulith.New(db, modulith.Config{
//		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: brokers})),
//	})
//
// A [Route] says in code what a tag can't: which events go, as what, and with
// which key and headers. It also sends an event that has no annotation.
//
// # Records
//
// A record's value is the event's stored payload, with no envelope. Its headers
// are [HeaderID], [HeaderEvent], [HeaderVersion], [HeaderContentType], and
// whatever the bus's propagator took from the publisher's context.
//
// # Delivery
//
// Each topic is a listener, with the id "externalize.<topic>". Its publications
// are written in the publisher's transaction, and complete when the broker has
// acknowledged the record. Many keys of a topic are in flight at once, and
// each key's events go in order, across all the event types of the topic. A
// [BatchPublisher] gets many keys in one call.
//
// Delivery is at least once. A repeat has the same id and value, so a consumer
// can drop it.
//
// An outage fails no transaction and makes no publication dead, however long it
// lasts. A publication goes dead only if its record can never be sent, such as
// one that is too large. It then holds its own key and no other.
package externalize
