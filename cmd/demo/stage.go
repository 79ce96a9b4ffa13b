package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/cmd/demo/outside"
	"github.com/modulith/modulith/cmd/demo/shop"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/postgres"
)

const (
	topic    = "invoices"
	poolSize = 20
)

// stage is the servers, and the shop that runs on them.
type stage struct {
	temporaryURL string // of a server that ends with the demo; the user's own is never printed

	narrator

	db        *bun.DB
	busSchema string
	kafka     *broker.Server

	journal, carrier, mailer outside.Service

	pace pace
	bus  *modulith.Bus
	shop *shop.Shop

	cleanups []func() error
}

// pace holds the times that the demo shortens, so that nobody waits for them.
type pace struct{ payWithin, resubmitEvery time.Duration }

// set starts the servers. Call clear even if it fails.
func (s *stage) set(ctx context.Context) (err error) {
	s.heading("A shop on modulith")
	if err := s.startPostgres(ctx); err != nil {
		return err
	}
	if s.kafka, err = s.startKafka(ctx, broker.Options{}); err != nil {
		return err
	}
	if s.kafka.Embedded() {
		s.say("Kafka: an embedded broker")
	} else {
		s.say("Kafka: KAFKA_BROKERS, whose topic %q will keep the demo's records", topic)
	}
	return nil
}

func (s *stage) clear() error {
	errs := []error{s.closeShop()}
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}

func (s *stage) startPostgres(ctx context.Context) error {
	server, err := postgres.Start(ctx, postgres.Options{})
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, server.Stop)
	if server.Temporary() {
		s.say("PostgreSQL: a temporary server")
		s.temporaryURL = server.URL
	} else {
		s.say("PostgreSQL: DATABASE_URL, in throwaway schemas")
	}

	// The shop names its tables plainly, and the search path keeps them apart from the user's.
	config, err := pgx.ParseConfig(server.URL)
	if err != nil {
		return err
	}
	schema := server.Schema()
	config.RuntimeParams["search_path"] = schema
	s.db, s.busSchema = bun.NewDB(stdlib.OpenDB(*config), pgdialect.New()), server.Schema()
	s.db.SetMaxOpenConns(poolSize)
	s.db.SetMaxIdleConns(poolSize)
	s.cleanups = append(s.cleanups, s.db.Close)

	return s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := tx.ExecContext(ctx, "CREATE SCHEMA ?", bun.Ident(schema)); err != nil {
			return err
		}
		var kept bool
		if err := tx.NewRaw("SELECT current_schema() IS NOT DISTINCT FROM ?", schema).Scan(ctx, &kept); err != nil {
			return err
		}
		if !kept {
			return errors.New("DATABASE_URL ignores the search_path that keeps the shop's tables apart; connect without a pooler")
		}
		return shop.CreateTables(ctx, tx)
	})
}

func (s *stage) startKafka(ctx context.Context, options broker.Options) (*broker.Server, error) {
	server, err := broker.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, server.Stop)
	return server, server.CreateTopic(ctx, topic, 3)
}

// openShop is what an application's main does, though a real one would keep
// the default schema and logger. A second call restarts the shop.
func (s *stage) openShop(ctx context.Context, pace pace) error {
	if err := s.closeShop(); err != nil {
		return err
	}
	s.pace = pace
	s.bus = modulith.New(s.db, modulith.Config{
		Schema:      s.busSchema,
		Resubmit:    modulith.Resubmit{Schedule: "@every " + pace.resubmitEvery.String(), OlderThan: pace.resubmitEvery},
		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: s.kafka.Brokers})),
		Logger:      slog.New(slog.DiscardHandler),
	})
	s.shop = shop.New(s.db, s.bus, shop.Config{PayWithin: pace.payWithin, Journal: &s.journal, Carrier: &s.carrier, Mailer: &s.mailer})
	return s.bus.Start(ctx)
}

func (s *stage) closeShop() error {
	if s.bus == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return s.bus.Stop(ctx)
}
