// Package inbox is the consumer's side of an outbox. A broker delivers at least
// once; the inbox makes each event take effect once.
//
// # Taking a topic into a module
//
// A [Consumer] turns a topic's records into local events, which the module
// declares and listens to like any other:
//
//	invoices := inbox.New(m, "invoices", inbox.Event[Invoice]("billing.InvoiceIssued"))
//	go invoices.Run(ctx, kafka.Subscriber(config, "shipping"))
//
// One transaction notes the event's id and publishes it. Only then is the record
// acknowledged. With listener.OnTx behind it, the effect happens exactly once,
// in the order of its key. [Consumer.Handle] does the same in a Watermill router.
//
// # Records
//
// The event's id is the "id" header, or else the Watermill message's UUID. An id
// that is not a UUID is hashed into one. "event-name" selects the type, and
// "event-version" the upcasts; without it the version is 1. The bus's propagator
// reads the headers. An event that has no key of its own takes the record's.
//
// A received event is not forwarded to the topic that it came from, and an event
// that the application sent there itself does not come back as the same type.
//
// # Rejected records
//
// A record that can't be read is kept with its reason, and later records go on,
// also those of its key. [Rejected] lists and dismisses such records, and
// [Consumer.Retry] reads them again.
//
// # The ledger alone
//
// A [Ledger] serves any transaction that must not run twice for one id.
package inbox
