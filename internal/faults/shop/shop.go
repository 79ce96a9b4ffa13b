// Package shop is the application that the fault suite runs, as one process for
// each instance. It uses the library's public API alone.
package shop

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	_ "github.com/uptrace/bun/driver/pgdriver" // the driver "pg"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/faults/check"
	"github.com/modulith/modulith/modules"
)

// Topic carries every event out, and the consumer group Group takes them back in.
const (
	Topic = "orders"
	Group = "shipping"
)

// Lease is short, so that a run holds many takeovers.
const Lease = time.Second

// The lines that a process reads from its input. At the input's end it stops cleanly.
const (
	Rest         = "rest" // stop publishing, and answer with the same word
	DieAfterSend = "die"  // SIGKILL yourself once Kafka has acknowledged a record
)

// Started begins the line in which a process, once it runs, gives the Unix time by its clock.
const Started = "started"

// Config sets up one process.
type Config struct {
	Process     int64 // unique in the run, and the high half of its events' tokens
	Seed        uint64
	Driver, URL string
	Brokers     []string
	Journal     string
	Rate        int // events a second, at most
	Odds        int // one event in so many fails until the cron job resubmits it; ten times as many fail once
}

type shop struct {
	Config
	db      *bun.DB
	orders  *modules.Module
	journal *os.File
	tokens  atomic.Int64
}

// Run runs one instance until its input ends.
func Run(config Config) error {
	pool, err := sql.Open(config.Driver, config.URL)
	if err != nil {
		return err
	}
	pool.SetMaxOpenConns(24)
	pool.SetMaxIdleConns(24)
	s := &shop{Config: config, db: bun.NewDB(pool, pgdialect.New())}
	if s.journal, err = os.OpenFile(config.Journal, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	cluster := kafka.Config{Brokers: config.Brokers, Timeout: 2 * time.Second}
	// Unlike Kafka, kfake starts a rebalance's wait for a killed member anew at each join. Members
	// that soon gave up and joined again would keep it from ever ending.
	patient := kafka.Config{Brokers: config.Brokers, Timeout: 20 * time.Second}
	publisher := &mortal{BatchPublisher: kafka.Publisher(cluster), shop: s}
	bus := modulith.New(s.db, modulith.Config{
		Lease:       Lease,
		Resubmit:    modulith.Resubmit{Schedule: "@every 1s", OlderThan: time.Nanosecond},
		Externalize: externalize.To(publisher),
	})
	s.orders = bus.Module("orders")
	s.listen(s.orders)
	shipping := bus.Module("shipping")
	s.receive(shipping)
	consumer := inbox.New(shipping, Topic, inbox.Event[received]("orders.Placed"))

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := start(ctx, bus); err != nil {
		return err
	}
	fmt.Println(Started, time.Now().Unix())

	var running sync.WaitGroup
	var consumed error
	loading, rest := context.WithCancel(ctx)
	defer rest()
	running.Go(func() { consumed = consumer.Run(ctx, kafka.Subscriber(patient, Group)) })
	running.Go(func() {
		s.load(loading)
		fmt.Println(Rest)
	})
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		switch input.Text() {
		case Rest:
			rest()
		case DieAfterSend:
			publisher.doomed.Store(true)
		}
	}
	stop()
	running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(consumed, bus.Stop(ctx))
}

// start tries for a minute, as a supervisor would: a process may come up in the middle of a fault.
func start(ctx context.Context, bus *modulith.Bus) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := bus.Start(ctx)
		if _, miswired := errors.AsType[*modulith.WiringError](err); err == nil || miswired || ctx.Err() != nil {
			return err
		}
		slog.Warn("can't start yet", "error", err)
		time.Sleep(100 * time.Millisecond)
	}
}

// note appends to the journal with one write, so the file has the order in which things happened.
func (s *shop) note(note check.Note) error { return json.NewEncoder(s.journal).Encode(note) }

// mortal is a publisher that can kill its process between the broker's acknowledgement and the completion.
type mortal struct {
	externalize.BatchPublisher
	shop   *shop
	doomed atomic.Bool
}

func (m *mortal) Publish(topic string, messages ...*message.Message) error {
	if err := m.BatchPublisher.Publish(topic, messages...); err != nil || !m.doomed.Load() {
		return err
	}
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = errors.Join(m.shop.note(check.Note{Acknowledged: messages[0].UUID}), self.Kill())
	}
	return errors.Join(errors.New("the process is dying"), err)
}
