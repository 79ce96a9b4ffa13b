package system

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// NewModulith returns this library, through its public API and with its defaults.
func NewModulith() System {
	return System{
		Name: Modulith,
		Open: func(ctx context.Context, s Setup) (App, error) { return openInProcess(ctx, s, openLibrary) },
		Incomplete: `SELECT (SELECT id FROM modulith.publication WHERE completed_at IS NULL AND key <> '` + StuckKey + `'
			ORDER BY listener DESC, id DESC LIMIT 1) IS NOT NULL`,
		Completed: `SELECT count(*) FROM modulith.completed WHERE key <> '` + StuckKey + `'`,
	}
}

var errStaged = errors.New("a staged failure")

type library struct {
	setup  Setup
	tally  *tally
	db     *bun.DB
	bus    *modulith.Bus
	module *modules.Module
}

func openLibrary(ctx context.Context, s Setup, t *tally) (*library, error) {
	db, err := openBun(ctx, s)
	if err != nil {
		return nil, err
	}
	l := &library{setup: s, tally: t, db: db}
	config := modulith.Config{Logger: errorLog()}
	if s.Mark {
		config.Completion = registry.Mark
	}
	if s.Work == Kafka {
		config.Externalize = externalize.To(kafka.Publisher(kafka.Config{Brokers: s.Brokers}), externalize.Route[Order]{Topic: Topic})
	}
	l.bus = modulith.New(db, config)
	l.module = l.bus.Module("shop")
	l.module.Declare(modules.Event[Order]("OrderPlaced"))
	if s.Work != Kafka {
		for n := range max(s.Listeners, 1) {
			l.module.Listen(l.listener(n))
		}
	}
	return l, nil
}

func (l *library) listener(n int) listener.Listener {
	name := "listener" + strconv.Itoa(n)
	var options []listener.Option
	if l.setup.Workers > 0 {
		options = append(options, listener.Concurrency(l.setup.Workers))
	}
	switch l.setup.Work {
	case InsertTx:
		return listener.OnTx(name, func(ctx context.Context, db bun.IDB, order Order) error {
			return l.write(ctx, db, n, []Order{order}, insertEntry, order.ID, order.AmountCents)
		}, options...)
	case InsertBatch:
		return listener.OnBatch(name, func(ctx context.Context, db bun.IDB, orders []Order) error {
			ids, amounts := entries(orders)
			return l.write(ctx, db, n, orders, insertEntries, ids, amounts)
		}, options...)
	case FailAll:
		return listener.On(name, func(context.Context, Order) error { return errStaged }, listener.Retry())
	default:
		return listener.On(name, func(_ context.Context, order Order) error { return l.handle(n, order) }, options...)
	}
}

// write sends the prepared statement that the peers send, not one that bun builds.
func (l *library) write(ctx context.Context, db bun.IDB, n int, orders []Order, statement string, args ...any) error {
	tx, ok := db.(bun.Tx)
	if !ok {
		return errors.New("the handler was given no bun.Tx")
	}
	if _, err := tx.Tx.ExecContext(ctx, statement, args...); err != nil {
		return err
	}
	for _, order := range orders {
		l.tally.add(n, order)
	}
	return nil
}

func (l *library) handle(n int, order Order) error {
	const slow = 100 * time.Millisecond
	switch {
	case order.Customer == StuckKey && l.setup.Work == FailStuck:
		return errStaged
	case order.Customer == StuckKey:
		time.Sleep(slow)
		return nil
	case l.setup.Work == Sleep:
		time.Sleep(Nap)
	}
	l.tally.add(n, order)
	return nil
}

// install subscribes the listeners. Publish still works after Stop, and so fills a backlog.
func (l *library) install(ctx context.Context) error {
	if err := l.bus.Start(ctx); err != nil {
		return err
	}
	return l.bus.Stop(ctx)
}

func (l *library) enqueue(ctx context.Context, orders []Order) error {
	events := make([]any, len(orders))
	for i, order := range orders {
		events[i] = order
	}
	return l.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return l.module.Publish(ctx, tx, events...) })
}

func (l *library) place(ctx context.Context, order Order) error {
	return l.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if err := storeOrder(ctx, tx, order); err != nil {
			return err
		}
		return l.module.Publish(ctx, tx, order)
	})
}

func (l *library) start(ctx context.Context) error {
	if err := l.bus.Start(ctx); err != nil || !l.setup.Resubmit {
		return err
	}
	_, err := l.bus.Registry().Resubmit(ctx, registry.Filter{States: []registry.State{registry.Failed}})
	return err
}

func (*library) flush(context.Context) error      { return nil }
func (l *library) stop(ctx context.Context) error { return l.bus.Stop(ctx) }
func (l *library) close() error                   { return l.db.Close() }
