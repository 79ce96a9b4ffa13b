// Package modules is a module's face to the bus: it declares events,
// registers listeners and publishes.
//
// # Events
//
// An event is a plain struct, best kept in a leaf package of its module, so
// that modules can listen to each other without importing each other.
//
//	type InvoiceIssued struct {
//		_         struct{} `externalize:"invoices"`
//		InvoiceID int64    `json:"invoiceId" event:"key"`
//	}
//
// The field tagged event:"key" orders deliveries and is the Kafka key. The
// blank field's tag sends the event to a topic. [Event] gives the type the name
// that is stored, and takes options for what a tag can't say.
//
// # Publishing
//
// [Module.Publish] writes one row for each listener in the caller's
// transaction. If that rolls back, nothing happened. If it commits, every
// listener gets the event, whatever crashes afterwards.
//
// # Change
//
// Rows outlive the code that wrote them. Adding or removing a field needs
// nothing. Renaming one, or changing its meaning, needs a new [Version] and an
// [Upcast]. Renaming the event needs [Formerly].
package modules
