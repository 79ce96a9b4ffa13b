// Package dispatch delivers committed publications: it reads them from the
// table, runs their listeners, and stores the outcomes.
//
// A [Dispatcher] holds one tenure at a time, which is a lease and all that was
// learned under it. A tenure has a pump for each listener. A pump's reader fills
// its lanes, workers empty them, and its settler stores what they did. Polling
// alone is always enough: the watcher and notifications only shorten the wait.
package dispatch

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uptrace/bun"
	"golang.org/x/time/rate"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

// Listener is a subscribed listener and its code.
type Listener struct {
	ID            int
	Name          string
	Concurrency   int
	Batch         int // the most rows in one call of Handle
	Timeout       time.Duration
	Retry         []time.Duration
	Ordered       bool
	Transactional bool // Handle must succeed through its Transact
	External      bool // it waits on a broker: it takes no shared worker, and time alone never fails it
	Handle        func(ctx context.Context, rows []*store.Publication, transact Transact) error
	Settled       func(Tally) // optional; called when outcomes have been stored

	Group lanes.Grouping // optional; with it, Handle may return RowErrors
}

// Transact runs fn in a transaction that also completes the rows being handled.
type Transact func(ctx context.Context, fn func(context.Context, bun.Tx) error) error

// Tally counts outcomes. An attempt that made its row dead counts as failed too.
type Tally struct{ Completed, Failed, Dead int }

// Config is what a dispatcher needs. Every field must be set.
type Config struct {
	Store      *store.Store
	Completion store.Completion
	Workers    int
	Lease      time.Duration
	GiveUp     time.Duration
	Logger     *slog.Logger
}

// MinConnections is the smallest pool that serves the lease, a listener and the application at once.
const MinConnections = 3

// Dispatcher runs the listeners of one instance.
type Dispatcher struct {
	Config
	listeners  []Listener
	watcher    *watcher
	sender     string // tells this instance's own notices apart
	slots      *slots
	claims     []*claim      // one for each listener
	statements chan struct{} // bounds the connections used for reading and settling
	alone      chan struct{} // held while a row runs that may kill the process
	returned   sync.Map      // ids of rows that did not kill the process, but whose starts are still counted
	leaseConn  *sql.Conn     // kept out of the pool's reach; only the tenure's goroutine uses it
	tenure     atomic.Pointer[tenure]
	listening  atomic.Bool
	promote    signal
	complain   rate.Sometimes

	ctx      context.Context // ends when nothing more may be done
	cancel   context.CancelFunc
	handlers context.Context // ends at Stop's deadline
	abort    context.CancelFunc
	stopping chan struct{}
	stop     func()
	done     chan struct{}
}

// Start joins the other instances and begins to deliver. ctx bounds only the start.
func Start(ctx context.Context, config Config, listeners []Listener) (*Dispatcher, error) {
	d := &Dispatcher{
		Config: config, listeners: listeners, sender: rand.Text(), alone: make(chan struct{}, 1), promote: newSignal(),
		complain: rate.Sometimes{Interval: 10 * time.Second}, stopping: make(chan struct{}), done: make(chan struct{}),
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.handlers, d.abort = context.WithCancel(d.ctx)
	d.stop = sync.OnceFunc(func() { close(d.stopping) })
	d.watcher = newWatcher(d)

	mayListen, err := d.shareConnections(ctx)
	var first *tenure
	if err == nil && len(listeners) > 0 {
		first, err = d.enter(ctx)
	}
	if err != nil {
		d.cancel()
		return nil, err
	}
	var helpers sync.WaitGroup
	helpers.Go(d.watcher.run)
	if first != nil {
		helpers.Go(d.promoteDelayed)
		if mayListen {
			helpers.Go(d.listen)
		}
	}
	go func() {
		defer close(d.done)
		d.serve(first)
		d.cancel()
		helpers.Wait()
	}()
	return d, nil
}

// shareConnections divides the pool: a connection for the lease, one to listen
// if there are enough, and of the rest, half for transactional handlers and a
// quarter for reading and settling. What remains is the application's alone.
func (d *Dispatcher) shareConnections(ctx context.Context) (mayListen bool, err error) {
	size := d.Store.DB.Stats().MaxOpenConnections
	if size == 0 { // the server is the limit, and other instances want their part
		if size, err = d.Store.MaxConnections(ctx); err != nil {
			return false, fmt.Errorf("reaching the database: %w", err)
		}
		size /= 3
	}
	mayListen = size >= 2*MinConnections
	if size--; mayListen {
		size--
	}
	d.slots = newSlots(d.Workers, max(1, size/2))
	for i := range d.listeners {
		d.claims = append(d.claims, d.slots.claim(&d.listeners[i]))
	}
	d.statements = make(chan struct{}, min((size+2)/4, 8))
	return mayListen, nil
}

// serve holds one tenure after another until Stop.
func (d *Dispatcher) serve(t *tenure) {
	defer d.dropLeaseConn()
	for t != nil {
		t.run()
		for t = nil; t == nil && !isClosed(d.stopping); {
			d.clearStarts()
			var err error
			if t, err = d.enter(d.ctx); err != nil {
				d.trouble(d.ctx, "joining", err)
			}
		}
	}
	<-d.stopping
}

// clearStarts takes back the starts that a lost lease left counted. Otherwise
// a few outages in a row would pass for crashes, and make a sound event dead.
// If it fails, it is tried again before the next tenure.
func (d *Dispatcher) clearStarts() {
	var ids []int64
	for id := range d.returned.Range {
		ids = append(ids, id.(int64))
	}
	if ids != nil && d.statement(d.ctx, func(ctx context.Context) error { return d.Store.CountStart(ctx, ids, false) }) == nil {
		for _, id := range ids {
			d.returned.Delete(id)
		}
	}
}

// Watch has the listeners of one statement's receipts read as soon as its transaction ends.
func (d *Dispatcher) Watch(receipts []store.Receipt) {
	if len(receipts) > 0 && !isClosed(d.done) {
		d.watcher.watch(receipts, time.Now())
	}
}

// Sweep asks for outcomes to be stored and for a look at everything now, instead of at the next poll.
func (d *Dispatcher) Sweep() {
	if t := d.tenure.Load(); t != nil {
		for _, p := range t.pumps {
			p.settleNow()
		}
		t.sweepNow.raise()
	}
}

// stopGrace is how long past its deadline Stop tries to store outcomes and free the shards.
const stopGrace = time.Second

// Stop starts nothing new and waits for running handlers. When ctx ends, it
// cancels them, frees their rows uncharged, and returns ctx's error.
func (d *Dispatcher) Stop(ctx context.Context) error {
	d.stop()
	select {
	case <-d.done:
		return nil
	case <-ctx.Done():
	}
	d.abort()
	// The second wait is for a driver that ignores cancellation while the server is silent.
	for _, patience := range []time.Duration{stopGrace, stopGrace / 10} {
		select {
		case <-d.done:
		case <-time.After(patience):
			d.cancel()
		}
	}
	return ctx.Err()
}

// promoteDelayed publishes delayed events whenever a sweep finds some due.
func (d *Dispatcher) promoteDelayed() {
	for d.promote.wait(d.ctx) && !isClosed(d.stopping) {
		err := d.statement(d.ctx, func(ctx context.Context) error {
			receipts, err := d.Store.Promote(ctx)
			if len(receipts) > 0 {
				d.Watch(receipts)
				d.promote.raise()
			}
			return err
		})
		if err != nil {
			d.trouble(d.ctx, "publishing delayed events", err)
		}
	}
}

// patience is how long a statement may take before its connection is taken for dead.
func (d *Dispatcher) patience() time.Duration { return max(d.Lease, 5*time.Second) }

// statement runs do on the dispatcher's share of the pool.
func (d *Dispatcher) statement(ctx context.Context, do func(context.Context) error) error {
	select {
	case d.statements <- struct{}{}:
		defer func() { <-d.statements }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, d.patience())
	defer cancel()
	return do(ctx)
}

// onLeaseConn runs do on the reserved connection, and replaces that if it fails.
func (d *Dispatcher) onLeaseConn(ctx context.Context, patience time.Duration, do func(context.Context, *sql.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if d.leaseConn == nil {
		if d.leaseConn, err = d.Store.DB.DB.Conn(ctx); err != nil {
			return err
		}
	}
	// After the server's own "no", the connection is sound. Given back to a busy pool, it would be lost.
	if err = do(ctx, d.leaseConn); err != nil && !errors.Is(err, store.ErrLeaseLost) && store.SQLState(err) == "" {
		d.dropLeaseConn()
	}
	return err
}

func (d *Dispatcher) dropLeaseConn() {
	if d.leaseConn != nil {
		_ = d.leaseConn.Close()
		d.leaseConn = nil
	}
}

// trouble reports a failed statement, now and then, and pauses before its caller tries again.
func (d *Dispatcher) trouble(ctx context.Context, doing string, err error) {
	if ctx.Err() == nil {
		d.complain.Do(func() { d.Logger.Warn("modulith: database trouble; trying again", "doing", doing, "error", err) })
		sleep(ctx, min(100*time.Millisecond, d.Lease/10))
	}
}
