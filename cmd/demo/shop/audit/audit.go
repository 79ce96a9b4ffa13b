// Package audit copies every invoice to the auditors' journal.
package audit

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	billing "github.com/modulith/modulith/cmd/demo/shop/billing/events"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

// Journal is the auditors' own system.
type Journal interface {
	// Append adds an entry, unless it has one with this id.
	Append(ctx context.Context, id uuid.UUID, entry string) error
}

// Register registers the module's listener.
func Register(m *modules.Module, journal Journal) {
	record := func(ctx context.Context, e billing.InvoiceIssued) error {
		entry := fmt.Sprintf("invoice %d: %s, %d cents", e.InvoiceID, e.SKU, e.AmountCents)
		// The event's id is the same on every attempt, so a repeat adds nothing.
		return journal.Append(ctx, listener.Delivery(ctx).EventID, entry)
	}
	// Nobody waits for the journal: skip the quick retries, and leave failures to the cron job.
	m.Listen(listener.On("record", record, listener.Retry()))
}
