package system

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
)

// NewWatermill returns Watermill SQL, with one message for each event and a
// consumer group for each listener. With rewritten, it reads with seekingSchema's
// query in place of its own.
func NewWatermill(rewritten bool) System {
	open := func(ctx context.Context, s Setup, t *tally) (*watermillInstance, error) {
		schema := wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 50_000, GeneratePayloadType: func(string) string { return "BYTEA" }}
		if rewritten {
			return openWatermill(ctx, s, t, seekingSchema{schema})
		}
		return openWatermill(ctx, s, t, schema)
	}
	return System{
		Name: Watermill,
		Open: func(ctx context.Context, s Setup) (App, error) { return openInProcess(ctx, s, open) },
		Incomplete: `SELECT EXISTS (SELECT FROM watermill_offsets_orders
			WHERE (last_processed_transaction_id, offset_acked) <
				(SELECT transaction_id, "offset" FROM watermill_orders ORDER BY 1 DESC, 2 DESC LIMIT 1))`,
		Completed: `SELECT count(*) FROM watermill_offsets_orders JOIN watermill_orders
			ON (transaction_id, "offset") <= (last_processed_transaction_id, offset_acked)`,
	}
}

// seekingSchema finds the next batch in the primary key. Watermill's own query
// sorts all of the backlog for each batch.
type seekingSchema struct{ wsql.DefaultPostgreSQLSchema }

func (s seekingSchema) SelectQuery(params wsql.SelectQueryParams) (wsql.Query, error) {
	query, err := params.OffsetsAdapter.NextOffsetQuery(wsql.NextOffsetQueryParams{Topic: params.Topic, ConsumerGroup: params.ConsumerGroup})
	query.Query = `WITH mark AS (` + query.Query + `)
		SELECT "offset", transaction_id, uuid, payload, metadata FROM ` + s.MessagesTable(params.Topic) + `
		WHERE (transaction_id, "offset") > ((SELECT last_processed_transaction_id FROM mark), (SELECT offset_acked FROM mark))
			AND transaction_id < pg_snapshot_xmin(pg_current_snapshot())
		ORDER BY transaction_id, "offset" LIMIT 2000`
	return query, err
}

type watermillInstance struct {
	schema    wsql.SchemaAdapter
	pool      *pgxpool.Pool
	producer  *kgo.Client
	consumers []*watermillConsumer
}

func openWatermill(ctx context.Context, s Setup, t *tally, schema wsql.SchemaAdapter) (_ *watermillInstance, err error) {
	// README.md explains the tuning.
	poll := 2 * time.Millisecond
	if s.Pace == Flow {
		poll = 20 * time.Millisecond
	}
	s.URL += "&work_mem=64MB"
	w := &watermillInstance{schema: schema}
	if w.producer, err = openProducer(s); err != nil {
		return nil, err
	}
	if w.pool, err = openPool(ctx, s); err != nil {
		return nil, err
	}
	for listener := range max(s.Listeners, 1) {
		c := &watermillConsumer{work: s.Work, listener: listener, tally: t, producer: w.producer}
		c.running.SetLimit(max(s.Workers, 1))
		c.subscriber, err = wsql.NewSubscriber(wsql.BeginnerFromPgx(w.pool), wsql.SubscriberConfig{
			ConsumerGroup:  "listener-" + strconv.Itoa(listener),
			AckDeadline:    new(time.Duration(0)),
			PollInterval:   poll,
			RetryInterval:  poll,
			SchemaAdapter:  w.schema,
			OffsetsAdapter: c,
		}, nil)
		if err != nil {
			return nil, err
		}
		w.consumers = append(w.consumers, c)
	}
	return w, nil
}

func (w *watermillInstance) install(context.Context) error {
	return w.consumers[0].subscriber.SubscribeInitialize(Topic)
}

func (w *watermillInstance) publish(tx pgx.Tx, orders ...Order) error {
	messages := make([]*message.Message, len(orders))
	for i, order := range orders {
		payload, err := json.Marshal(order)
		if err != nil {
			return err
		}
		messages[i] = message.NewMessage(watermill.NewUUID(), payload)
	}
	publisher, err := wsql.NewPublisher(wsql.TxFromPgx(tx), wsql.PublisherConfig{SchemaAdapter: w.schema}, nil)
	if err != nil {
		return err
	}
	return publisher.Publish(Topic, messages...)
}

func (w *watermillInstance) enqueue(ctx context.Context, orders []Order) error {
	return pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error { return w.publish(tx, orders...) })
}

func (w *watermillInstance) place(ctx context.Context, order Order) error {
	return pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, insertOrder, order.ID, order.Customer, order.AmountCents); err != nil {
			return err
		}
		return w.publish(tx, order)
	})
}

func (w *watermillInstance) start(ctx context.Context) error {
	for _, c := range w.consumers {
		if err := c.start(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (*watermillInstance) flush(context.Context) error { return nil }

func (w *watermillInstance) stop(context.Context) (err error) {
	for _, c := range w.consumers {
		err = errors.Join(err, c.stop())
	}
	return err
}

func (w *watermillInstance) close() error { return closeClients(w.pool, w.producer) }
