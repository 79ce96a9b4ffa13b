package debezium

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
)

// A publication completes in the transaction that moves it to the outbox. So if none of a key
// is incomplete, a record that is written now commits after them all, and has a higher number.
const lookSQL = `
SELECT listener, {schema}.outbox_would_pass(listener, string_to_array($2::text, ',')) FROM {schema}.listener_name WHERE name = $1`

// writeOrQueue returns a topic's handler. In Publish, it leaves a call's events to the
// topic's listener if one can't become a record, or could pass an earlier one of its key.
func (o *outbox) writeOrQueue(l *wiring.Listener) func(context.Context, bun.IDB, []wiring.Delivery) error {
	write := l.Handle
	return func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) error {
		if deliveries[0].PublicationID != 0 { // it is the listener that calls
			return write(ctx, db, deliveries)
		}
		keys := make([]string, len(deliveries))
		var inHex []string
		for i, d := range deliveries {
			if keys[i] = orderKey(l, d); keys[i] != "" {
				inHex = append(inHex, hex.EncodeToString([]byte(keys[i])))
			}
		}
		tx := db.(bun.Tx).Tx
		var listener int
		var wouldPass bool
		if err := tx.QueryRowContext(ctx, o.lookSQL, l.ID(), strings.Join(inHex, ",")).Scan(&listener, &wouldPass); err != nil {
			return fmt.Errorf("looking for publications of %s: %w", l.ID(), err)
		}
		if !wouldPass {
			if refused, err := try(func() error { return write(ctx, db, deliveries) }); !refused {
				return err
			}
		}
		return o.queue(ctx, tx, listener, deliveries, keys)
	}
}

// orderKey is the key that an event's publication has, which is its own if the route's Key panics.
func orderKey(l *wiring.Listener, d wiring.Delivery) (key string) {
	key = d.Key
	defer func() { _ = recover() }()
	if l.Key != nil {
		if own, replaced := l.Key(d.Type, d.Value); replaced {
			return own
		}
	}
	return key
}

// try reports whether a route failed or a record was too large, in which case nothing was
// written. The listener meets the same fault, and shows it.
func try(write func() error) (refused bool, err error) {
	defer func() { refused = recover() != nil || refused }()
	err = write()
	_, refused = errors.AsType[*dispatch.PermanentError](err)
	return refused, err
}

func (o *outbox) queue(ctx context.Context, tx store.Querier, listener int, deliveries []wiring.Delivery, keys []string) error {
	metadata := store.EncodeMetadata(deliveries[0].Metadata) // one call's
	entries := make([]store.Entry, len(deliveries))
	for i, d := range deliveries {
		entries[i] = store.Entry{
			EventID: d.EventID, Event: d.Event, Version: d.Version, Key: keys[i], Payload: d.Payload,
			Metadata: store.WithOptionalFields(metadata, d.Type.Optional), Only: listener,
		}
	}
	return o.app.Write(ctx, tx, entries)
}
