package inbox

import (
	"context"
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
)

// reject keeps a record, once, unless a build that could read it has taken it already.
func (c *Consumer) reject(ctx context.Context, tx bun.Tx, a arrival) error {
	c.rejections.Do(func() {
		c.app.Logger.Error("modulith: the inbox rejects records, and keeps them", "consumer", c.ledger.consumer, "event_id", a.id, "reason", a.reason)
	})
	headers := maps.Clone(a.Metadata)
	delete(headers, externalize.MetadataKey)
	_, err := tx.Tx.ExecContext(ctx, c.app.Store.SQL(`
		INSERT INTO {schema}.inbox_rejected (consumer, event_id, topic, key, payload, headers, reason)
		SELECT $1::text, $2::uuid, $3::text, $4::bytea, $5::bytea, $6::text, $7::text
		WHERE NOT EXISTS (SELECT FROM {schema}.inbox WHERE consumer = $1::text AND event_id = $2::uuid)
		ON CONFLICT DO NOTHING`),
		c.ledger.consumer, uuid.NullUUID{UUID: a.id, Valid: a.id != uuid.Nil}, c.topic, store.Key(a.Metadata[externalize.MetadataKey]),
		append([]byte{}, a.Payload...), store.EncodeMetadata(headers), store.CleanText(a.reason.Error()))
	return err
}

// Retry reads this consumer's rejected records again, oldest first: those with
// the given [Rejection] IDs, or all. It returns how many are no longer rejected.
// The others stay, with today's reason.
//
// A retried event comes after the events of its key that were taken meanwhile.
func (c *Consumer) Retry(ctx context.Context, ids ...int64) (mended int, err error) {
	if err := c.ledger.ready(); err != nil {
		return 0, c.ledger.explain(err)
	}
	rejected, f := Rejected{c.app.Store}, Filter{IDs: ids}
	for {
		page, err := rejected.list(ctx, f.where().And(search.Q(`consumer = ?`, c.ledger.consumer)), maxPage)
		if err != nil || len(page) == 0 {
			return mended, c.ledger.explain(err)
		}
		var n int
		if err := c.transact(ctx, func(ctx context.Context, tx bun.Tx) (err error) {
			n, err = c.retry(ctx, tx, page)
			return err
		}); err != nil {
			return mended, c.ledger.explain(err)
		}
		mended, f.After = mended+n, page[len(page)-1].ID
	}
}

// retry publishes only the records whose rows it deletes, so none that was dismissed, erased or retried meanwhile.
func (c *Consumer) retry(ctx context.Context, tx bun.Tx, page []Rejection) (int, error) {
	readable := map[int64]arrival{}
	for _, r := range page {
		a := c.read(r.message())
		if a.reason == nil {
			readable[r.ID] = a
		} else if reason := store.CleanText(a.reason.Error()); reason != r.Reason {
			if _, err := tx.Tx.ExecContext(ctx, c.app.Store.SQL(`UPDATE {schema}.inbox_rejected SET reason = $2 WHERE id = $1::bigint`), r.ID, reason); err != nil {
				return 0, err
			}
		}
	}
	deleted, err := store.Collect(ctx, tx.Tx, search.Column[int64],
		c.app.Store.SQL(`DELETE FROM {schema}.inbox_rejected WHERE id = ANY ($1::text::bigint[]) RETURNING id`), store.Ints(slices.Collect(maps.Keys(readable))))
	if err != nil {
		return 0, err
	}
	slices.Sort(deleted)
	arrivals := make([]arrival, len(deleted))
	for i, id := range deleted {
		arrivals[i] = readable[id]
	}
	return len(arrivals), c.publish(ctx, tx, arrivals)
}

// message returns the record as it arrived. One that had no id gets one: its row stands for it now.
func (r *Rejection) message() *message.Message {
	if r.EventID == uuid.Nil {
		r.EventID = uuid.Must(uuid.NewV7())
	}
	msg := message.NewMessage(r.EventID.String(), r.Payload)
	maps.Copy(msg.Metadata, r.Headers)
	msg.Metadata.Set(externalize.MetadataKey, r.Key)
	return msg
}
