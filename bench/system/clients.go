package system

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
)

// warmConnections is how many connections a pool opens before the clock starts.
func warmConnections(s Setup) int {
	if s.Pace == Flow || s.Work == InsertTx || s.Work == InsertBatch {
		return Connections
	}
	return 4
}

// openPool returns pgx's own pool, which is the Go peers' fastest driver.
func openPool(ctx context.Context, s Setup) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(s.URL)
	if err != nil {
		return nil, err
	}
	config.MaxConns = Connections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	for range warmConnections(s) {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			go pool.Close() // it waits for the deferred releases
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

// openBun returns bun on pgx.
func openBun(ctx context.Context, s Setup) (*bun.DB, error) {
	config, err := pgx.ParseConfig(s.URL)
	if err != nil {
		return nil, err
	}
	config.Tracer = s.Tracer
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(Connections)
	db.SetMaxIdleConns(Connections)
	if err := warm(ctx, db, warmConnections(s)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return bun.NewDB(db, pgdialect.New()), nil
}

func warm(ctx context.Context, db *sql.DB, n int) error {
	for range n {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return nil
}

// openProducer returns the Go peers' Kafka client: idempotent, with acks=all.
// It is nil for work that needs none.
func openProducer(s Setup) (*kgo.Client, error) {
	if s.Work != Kafka {
		return nil, nil
	}
	return kgo.NewClient(kgo.SeedBrokers(s.Brokers...), kgo.DefaultProduceTopic(Topic),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.NoCompression()))
}

func closeClients(pool *pgxpool.Pool, producer *kgo.Client) error {
	if producer != nil {
		producer.Close()
	}
	pool.Close()
	return nil
}

// errorLog keeps everything but errors away from the progress line.
func errorLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}
