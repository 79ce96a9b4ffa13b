package modulith

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/cronspec"
	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/registry"
)

// Config sets up a [Bus]. Every field is optional.
type Config struct {
	// Schema holds the tables. The default is "modulith". Applications that
	// share a database need one each.
	Schema string

	// Completion is what happens to a completed publication. The default is
	// [registry.Archive].
	Completion registry.Completion

	// Retention is how long completed and discarded publications are kept. The
	// default is 30 days. See [Forever].
	Retention time.Duration

	// Resubmit sets up the job that tries failed publications again.
	Resubmit Resubmit

	// Externalize forwards annotated and routed events to a broker. See [externalize.To].
	Externalize externalize.Externalizer

	// Workers is how many handlers run at once, shared fairly among listeners.
	// Sends to a broker are counted apart. The default is 64.
	Workers int

	// Lease is how long the keys of a crashed instance wait. An instance that
	// can't reach the database for so long cancels its handlers. The default is 10 s.
	Lease time.Duration

	// MaxPayload is the size in bytes of the largest event. The default is 4 MiB.
	MaxPayload int

	// Propagator carries a trace, tenant or user from the publisher's context
	// to the handler's, and into Kafka headers. The default is OpenTelemetry's
	// global one.
	Propagator propagation.TextMapPropagator

	// PublishOnly runs no listener and no job in this process. Its listeners
	// are still subscribed.
	PublishOnly bool

	// SkipMigrate makes Start check the schema instead of migrating it.
	SkipMigrate bool

	// Logger hears of failures and outages, never of payloads. The default is [slog.Default].
	Logger *slog.Logger
}

// Resubmit sets up the cron job that makes failed publications due again.
// Every instance may run it.
type Resubmit struct {
	// Schedule is a cron expression in local time, of five fields or of six
	// with seconds first, or a descriptor such as "@every 30s". The default is
	// every minute.
	Schedule string

	// OlderThan leaves alone what was published more recently. The default is a
	// minute; use a nanosecond for any age.
	OlderThan time.Duration

	// GiveUpAfter is how long after its first failure a publication that fails
	// again goes dead. The default is 72 hours. See [Forever].
	GiveUpAfter time.Duration
}

// Forever turns off Config.Retention or Resubmit.GiveUpAfter.
const Forever time.Duration = math.MaxInt64

func (c Config) withDefaults() Config {
	c.Retention = cmp.Or(c.Retention, 30*24*time.Hour)
	c.Resubmit.Schedule = cmp.Or(c.Resubmit.Schedule, "* * * * *")
	c.Resubmit.OlderThan = cmp.Or(c.Resubmit.OlderThan, time.Minute)
	c.Resubmit.GiveUpAfter = cmp.Or(c.Resubmit.GiveUpAfter, 72*time.Hour)
	c.Workers = cmp.Or(c.Workers, 64)
	c.Lease = cmp.Or(c.Lease, 10*time.Second)
	c.MaxPayload = cmp.Or(c.MaxPayload, 4<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Propagator == nil {
		c.Propagator = otel.GetTextMapPropagator()
	}
	return c
}

// check returns every mistake in the configuration and the database handle.
func (c Config) check(db *bun.DB) (problems []error) {
	demand := func(ok bool, field string, value any, mend string) {
		if !ok {
			problems = append(problems, fmt.Errorf("the setting Config.%s is %v; use %s", field, value, mend))
		}
	}
	// The lower bounds catch a number of seconds or days that lacks its unit.
	demand(c.Retention >= time.Millisecond, "Retention", c.Retention, "a duration such as 30*24*time.Hour")
	demand(c.Resubmit.GiveUpAfter >= time.Millisecond, "Resubmit.GiveUpAfter", c.Resubmit.GiveUpAfter, "a duration such as 72*time.Hour")
	demand(c.Resubmit.OlderThan > 0, "Resubmit.OlderThan", c.Resubmit.OlderThan, "a positive duration")
	demand(c.Lease >= 100*time.Millisecond && c.Lease <= time.Hour, "Lease", c.Lease, "100 milliseconds to an hour")
	demand(c.Workers > 0, "Workers", c.Workers, "1 or more")
	demand(c.MaxPayload > 0 && c.MaxPayload <= wiring.MaxCall/2, "MaxPayload", c.MaxPayload, "1 byte to 128 MiB")
	demand(c.Completion == registry.Archive || c.Completion == registry.Mark || c.Completion == registry.Delete,
		"Completion", c.Completion, "registry.Archive, Mark or Delete")
	if _, err := cronspec.Parse(c.Resubmit.Schedule); err != nil {
		problems = append(problems, fmt.Errorf("Config.Resubmit: %w", err))
	}

	if db == nil || db.Dialect().Name() != dialect.PG {
		return append(problems, errors.New("the database is nil or not PostgreSQL; pass bun.NewDB(sqldb, pgdialect.New())"))
	}
	if n := db.Stats().MaxOpenConnections; n > 0 && n < dispatch.MinConnections && !c.PublishOnly {
		problems = append(problems, fmt.Errorf("the pool allows %d connections; allow %d or more, for the lease, the listeners and the application", n, dispatch.MinConnections))
	}
	return problems
}
