package debezium

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ErrConfig marks a mistake in a [Config].
var ErrConfig = errors.New("invalid Debezium configuration")

// Config is what [Outbox] and [Connector] must agree on. Every field is optional.
type Config struct {
	// Retention is how long a row is kept at least. A connector that has lost
	// its place sends all kept rows again, so consumers should remember event
	// ids for longer. The default is 24 hours.
	Retention time.Duration

	// MaxRecord is the size in bytes of the largest record, with its key and
	// headers. A larger one becomes a dead publication. The default of 1,000,000
	// fits Kafka's default limit. Raise the topics' max.message.bytes before you raise it.
	MaxRecord int

	// Slot names the connector, its replication slot and its publication. It
	// must be unique on the PostgreSQL server and in Kafka Connect. The default
	// comes from the schema's name: "modulith_outbox" for the default schema.
	Slot string
}

const (
	// framing is more than Kafka and the router add to a record: lengths, null headers, the id's twin.
	framing = 512
	// maxMaxRecord is half of the buffer of Kafka Connect's producer.
	maxMaxRecord = 16 << 20
)

var (
	slotName     = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)
	notInTheSlot = regexp.MustCompile(`[^a-z0-9_]`)
)

func (c Config) withDefaults(schema string) Config {
	c.Retention = cmp.Or(c.Retention, 24*time.Hour)
	c.MaxRecord = cmp.Or(c.MaxRecord, 1_000_000)
	c.Slot = cmp.Or(strings.ToLower(strings.TrimSpace(c.Slot)), defaultSlot(schema))
	return c
}

// defaultSlot tells apart by a hash the schemas whose names a slot can't have.
func defaultSlot(schema string) string {
	if slot := schema + "_outbox"; slotName.MatchString(slot) {
		return slot
	}
	hash := sha256.Sum256([]byte(schema))
	return fmt.Sprintf("outbox_%.40s_%x", notInTheSlot.ReplaceAllString(strings.ToLower(schema), "_"), hash[:6])
}

func (c Config) check() (problems []error) {
	demand := func(ok bool, field string, value any, mend string) {
		if !ok {
			problems = append(problems, fmt.Errorf("%w: %s is %v; use %s", ErrConfig, field, value, mend))
		}
	}
	demand(c.Retention >= time.Millisecond, "Retention", c.Retention, "a duration such as 24*time.Hour")
	demand(c.MaxRecord >= 2*framing && c.MaxRecord <= maxMaxRecord, "MaxRecord", c.MaxRecord, "1 KiB to 16 MiB, in bytes")
	demand(slotName.MatchString(c.Slot), "Slot", fmt.Sprintf("%q", c.Slot), "up to 63 ASCII letters, digits and underscores, not starting with a digit")
	return problems
}
