package inbox

import (
	"context"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// forwarderID names the listener that sends this application's events to the consumer's topic.
func (c *Consumer) forwarderID() string { return wiring.ExternalModule + "." + c.topic }

// dropEchoes keeps an event from coming back as itself, to listeners that have heard it. The
// forwarder notes its id in the ledger before it sends, so the record arrives as a duplicate.
func (c *Consumer) dropEchoes(forwarder *wiring.Listener, targets map[string]target) {
	send := forwarder.Handle
	forwarder.Handle = func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) error {
		var ids []string
		for _, d := range deliveries {
			if targets[d.Event].event == d.Type {
				ids = append(ids, d.EventID.String())
			}
		}
		if err := c.note(ctx, db, ids); err != nil {
			return err
		}
		return send(ctx, db, deliveries)
	}
}

// note puts ids in the ledger, in the forwarder's transaction if it has one.
func (c *Consumer) note(ctx context.Context, db bun.IDB, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	claim := func(ctx context.Context, tx bun.Tx) error {
		_, err := c.ledger.claim(ctx, tx.Tx, ids)
		return c.ledger.explain(err)
	}
	if tx, ok := db.(bun.Tx); ok {
		return claim(ctx, tx)
	}
	return listener.Unavailable(c.transact(ctx, claim))
}
