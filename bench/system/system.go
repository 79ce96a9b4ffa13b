// Package system puts each benchmarked system behind one interface, with the
// same events, the same handlers and the same business transaction.
package system

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// The systems' names.
const (
	Modulith  = "modulith"
	River     = "river"
	Watermill = "watermill"
	Spring    = "spring"
	Bare      = "bare"
)

// Work is what a listener does with an event.
type Work string

// The kinds of work. The last three are for the library alone.
const (
	Nothing     Work = "nothing"
	Sleep       Work = "sleep"        // for Nap
	InsertTx    Work = "insert"       // one row, in a transaction
	InsertBatch Work = "insert-batch" // one row for each event, with one statement for many
	Kafka       Work = "kafka"        // one record to Topic
	FailAll     Work = "fail-all"
	FailStuck   Work = "fail-stuck" // fails for StuckKey, and does nothing for the others
	SlowStuck   Work = "slow-stuck" // is slow for StuckKey, and does nothing for the others
)

// Pace tells a peer what to tune for. The library ignores it.
type Pace string

// The paces.
const (
	Drain   Pace = "drain"
	Flow    Pace = "flow"
	Latency Pace = "latency"
)

const (
	// Nap is how long the Sleep work takes.
	Nap = 5 * time.Millisecond
	// Topic is where the Kafka work sends to.
	Topic = "orders"
	// StuckKey is the key that FailStuck and SlowStuck hold up.
	StuckKey = "stuck"
	// Connections is the size of each instance's pool.
	Connections = 40
)

// BusinessTables are the application's own tables, the same for every system.
const BusinessTables = `
CREATE TABLE orders (id bigint PRIMARY KEY, customer text NOT NULL, amount_cents bigint NOT NULL);
CREATE TABLE ledger (order_id bigint NOT NULL, amount_cents bigint NOT NULL)`

const (
	insertOrder   = `INSERT INTO orders VALUES ($1, $2, $3)`
	insertEntry   = `INSERT INTO ledger VALUES ($1, $2)`
	insertEntries = `INSERT INTO ledger SELECT * FROM unnest($1::bigint[], $2::bigint[])`
)

// Setup describes an application.
type Setup struct {
	URL       string
	Work      Work
	Pace      Pace
	Listeners int // 0 means 1
	Instances int // 0 means 1
	Workers   int // 0 leaves it to the system
	Brokers   []string
	Timed     bool            // record each event's time from before its transaction to its handler
	Mark      bool            // the library marks completed rows, and doesn't archive them
	Resubmit  bool            // the library resubmits every failed publication at its start
	Tracer    pgx.QueryTracer // sees the library's statements
}

// Backlog describes the events that wait before a drain.
type Backlog struct {
	Events int
	Keys   int // 0 gives each event its own
	Stuck  int // this many more, with StuckKey, come first
}

// Load describes the business transactions of a flow.
type Load struct {
	Publishers int
	Duration   time.Duration
	Interval   time.Duration // between one publisher's transactions; 0 is flat out
	Keys       int           // 0 gives each event its own
}

// System is one of the things compared.
type System struct {
	Name string
	// Open connects, and handles nothing yet.
	Open func(context.Context, Setup) (App, error)
	// Incomplete selects whether any publication's completion is not yet stored.
	Incomplete string
	// Completed counts the publications whose completion is stored.
	Completed string
}

// App is an application on one database.
type App interface {
	// Install creates the system's tables.
	Install(context.Context) error
	// Fill stores a backlog and delivers none of it.
	Fill(context.Context, Backlog) error
	// Start begins to deliver.
	Start(context.Context) error
	// Publish runs the load, and returns the number of committed transactions.
	Publish(context.Context, Load) (int64, error)
	// Seen returns the number of distinct pairs of listener and event that were handled.
	Seen() (int64, error)
	// Latencies returns the times that Setup.Timed asks for.
	Latencies() ([]time.Duration, error)
	// Flush says that the last event was handled, so that completions need not wait for a timer.
	Flush(context.Context) error
	// Stop lets running handlers finish, and stores their completions.
	Stop(context.Context) error
	// Close stops the application and drops its connections.
	Close() error
}
