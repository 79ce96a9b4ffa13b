package inbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/modules"
)

// ErrNoID refuses a blank or nil id, which would make unrelated events duplicates of each other.
var ErrNoID = errors.New("the event has no id")

const (
	defaultRetention               = 30 * 24 * time.Hour
	forever          time.Duration = math.MaxInt64
	expireRows                     = 10_000
)

// Ids are inserted in sorted order, so that two overlapping batches can't deadlock.
const claimSQL = `
INSERT INTO {schema}.inbox (consumer, event_id)
SELECT $1::text, id FROM unnest($2::text::uuid[]) id ORDER BY id
ON CONFLICT DO NOTHING RETURNING event_id::text`

// Kafka's rule for a topic, so that a consumer can be named after one.
var ledgerName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Ledger remembers which events one consumer has taken. It is safe for concurrent use.
type Ledger struct {
	app       *wiring.App
	consumer  string
	retention time.Duration
	claimSQL  string
	started   chan struct{}
}

// NewLedger returns the ledger of the consumer "module.name". Call it before the
// bus's Start, which reports mistakes. Ids are kept for retention; 0 selects the
// default of [Retention].
func NewLedger(m *modules.Module, name string, retention time.Duration) *Ledger {
	return newLedger(m, name, retention, nil)
}

// newLedger has the bus's Start check and prepare the ledger, and its consumer if it has one.
func newLedger(m *modules.Module, name string, retention time.Duration, c *Consumer) *Ledger {
	app, name := wiring.Open(*m).App, strings.TrimSpace(name)
	if retention == 0 {
		retention = forever
		if app.GiveUp < forever/2 {
			retention = max(defaultRetention, 2*app.GiveUp)
		}
	}
	l := &Ledger{app: app, consumer: m.Name() + "." + name, retention: retention, claimSQL: app.Store.SQL(claimSQL), started: make(chan struct{})}
	task := fmt.Sprintf("inbox %q", l.consumer)
	check := func(plan *wiring.Plan) (problems []error) {
		found := l.check(name)
		if c != nil {
			found = append(c.join(plan), found...)
		}
		for _, problem := range found {
			problems = append(problems, fmt.Errorf("%s: %w", task, problem))
		}
		return problems
	}
	start := func(ctx context.Context) error {
		if l.isStarted() { // by an earlier Start, which failed further on
			return nil
		}
		if c != nil {
			if err := c.prepare(ctx); err != nil {
				return err
			}
		}
		close(l.started)
		return nil
	}
	app.AddTasks(wiring.Tasks{
		Checks:      []func(*wiring.Plan) []error{check},
		AtStart:     []wiring.Task{{Name: task, Run: start}},
		EveryMinute: []wiring.Task{{Name: "retention of " + task, Run: l.expire}},
	})
	return l
}

func (l *Ledger) check(name string) (problems []error) {
	if !ledgerName.MatchString(name) {
		problems = append(problems, fmt.Errorf("the name or topic %q is not usable; use up to 249 letters, digits, dots, dashes and underscores", name))
	}
	if l.retention != forever && l.retention <= l.app.GiveUp {
		problems = append(problems, fmt.Errorf(
			"its retention is %v, and a duplicate can come for as long as Config.Resubmit.GiveUpAfter, %v; keep ids for longer than that", l.retention, l.app.GiveUp))
	}
	return problems
}

func (l *Ledger) isStarted() bool {
	select {
	case <-l.started:
		return true
	default:
		return false
	}
}

func (l *Ledger) ready() error {
	if !l.isStarted() {
		return fmt.Errorf("%w; make the inbox before the bus's Start, and use it after", modules.ErrNotStarted)
	}
	return nil
}

// Claim notes an event's id in the transaction db, and reports whether it is
// new. Make the event's change in the same transaction, and only if it is.
//
// While another transaction has claimed the id, Claim waits for its outcome.
// Above READ COMMITTED, PostgreSQL may answer with a serialization failure instead.
// An id is a UUID in any spelling, or any other text that is unique to the event.
func (l *Ledger) Claim(ctx context.Context, db bun.IDB, id string) (isNew bool, err error) {
	if err := l.ready(); err != nil {
		return false, l.explain(err)
	}
	tx, err := l.app.Transaction(db)
	if err != nil {
		return false, l.explain(err)
	}
	eventID := parseID(l.consumer, id)
	if eventID == uuid.Nil {
		return false, l.explain(fmt.Errorf("%w; pass the id that its producer gave it", ErrNoID))
	}
	fresh, err := l.claim(ctx, tx.Tx, []string{eventID.String()})
	return len(fresh) == 1, l.explain(err)
}

// claim returns those of ids that are new.
func (l *Ledger) claim(ctx context.Context, tx store.Querier, ids []string) ([]uuid.UUID, error) {
	return store.Collect(ctx, tx, search.Column[uuid.UUID], l.claimSQL, l.consumer, "{"+strings.Join(ids, ",")+"}")
}

// expire forgets old ids, in short transactions that skip what another instance is deleting.
func (l *Ledger) expire(ctx context.Context) error {
	if l.retention == forever {
		return nil
	}
	for {
		n, err := search.Value[int](ctx, l.app.Store, search.ByIndex, search.Q(`
			WITH gone AS (
			  DELETE FROM {schema}.inbox WHERE ctid = ANY (ARRAY(
			    SELECT ctid FROM {schema}.inbox
			    WHERE consumer = ? AND received_at < (SELECT {schema}.clock() - (?)::bigint * interval '1ms')
			    ORDER BY received_at LIMIT ? FOR UPDATE SKIP LOCKED))
			  RETURNING 1)
			SELECT count(*) FROM gone`, l.consumer, l.retention.Milliseconds(), expireRows))
		if err != nil || n < expireRows {
			return err
		}
	}
}

func (l *Ledger) explain(err error) error {
	if err != nil {
		return fmt.Errorf("inbox %q: %w", l.consumer, err)
	}
	return nil
}
