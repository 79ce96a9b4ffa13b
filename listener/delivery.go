package listener

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/wiring"
)

// Info describes one delivery of an event.
type Info struct {
	EventID       uuid.UUID         // the same for every listener and attempt: use it for idempotence
	PublicationID int64             // this listener's row
	Event         string            // the event's current name, such as "billing.InvoiceIssued"
	Version       int               // that the payload was stored in
	Key           string            // "" if the event has none
	Attempt       int               // 1, plus the failed attempts that were charged
	PublishedAt   time.Time         // by the database's clock
	Metadata      map[string]string // what the propagator took from the publisher's context
}

// Delivery describes the event that an [On] or [OnTx] handler is handling.
// Anywhere else it returns the zero Info.
func Delivery(ctx context.Context) Info {
	if deliveries, batch := wiring.Deliveries(ctx); !batch && len(deliveries) == 1 {
		return Info(deliveries[0].Info)
	}
	return Info{}
}

// Deliveries describes the events that a handler is handling, in the order of its batch.
func Deliveries(ctx context.Context) []Info {
	deliveries, _ := wiring.Deliveries(ctx)
	infos := make([]Info, len(deliveries))
	for i := range deliveries {
		infos[i] = Info(deliveries[i].Info)
	}
	return infos
}
