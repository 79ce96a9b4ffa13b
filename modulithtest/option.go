package modulithtest

import (
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
)

// Option changes how an [App] runs.
type Option struct{ apply func(*settings) }

type settings struct {
	config   modulith.Config
	routes   []externalize.AnyRoute
	wires    []func(*bun.DB, *modulith.Bus)
	start    time.Time
	patience time.Duration
	twice    bool
}

// Config sets up the bus. Its Schema, SkipMigrate and PublishOnly are ignored.
// Lease defaults to an hour, so that neither a busy machine nor a debugger makes a handler run again.
// If it sets Externalize, records go there instead of to [App.Records].
func Config(config modulith.Config) Option {
	return Option{func(s *settings) { s.config = config }}
}

// Routes adds the application's routes to the events' annotations. See [App.Records].
func Routes(routes ...externalize.AnyRoute) Option {
	return Option{func(s *settings) { s.routes = append(s.routes, routes...) }}
}

// With runs wire before the modules under test are wired: to create tables, or
// to declare another module's events with their options.
func With(wire func(db *bun.DB, bus *modulith.Bus)) Option {
	return Option{func(s *settings) { s.wires = append(s.wires, wire) }}
}

// At sets the clock. The default is the moment when the test starts.
func At(start time.Time) Option {
	return Option{func(s *settings) { s.start = start }}
}

// Patience is how long handlers get to come to rest before the test fails. The default is 30 s.
func Patience(d time.Duration) Option {
	return Option{func(s *settings) { s.patience = d }}
}

// Twice runs every handler twice for each event, as a crash can. An On handler
// that is not idempotent then has its effect twice. A transactional handler's
// first run is rolled back, so only what it does outside its transaction doubles.
func Twice() Option {
	return Option{func(s *settings) { s.twice = true }}
}
