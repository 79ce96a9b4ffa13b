package debezium

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/internal/record"
	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
)

// batch is how many publications move to the outbox in one transaction.
const batch = 100

// Outbox writes annotated and routed events to the table that Debezium reads.
// Its result is for the Config.Externalize of one bus.
func Outbox(config Config, routes ...externalize.AnyRoute) externalize.Externalizer {
	o := &outbox{config: config, rules: record.Rules(routes)}
	return externalize.Externalizer(wiring.Seal(wiring.Externalizer{Listeners: o.listeners, Attach: o.attach}))
}

type outbox struct {
	config Config
	rules  []record.Rule

	store     *store.Store
	logger    *slog.Logger
	insertSQL string
	shared    bool        // a second bus was given it
	warned    atomic.Bool // of the connector's current absence
}

func (o *outbox) attach(app *wiring.App) {
	if o.store != nil {
		o.shared = true
		return
	}
	o.store, o.logger, o.insertSQL = app.Store, app.Logger, app.Store.SQL(insertSQL)
	o.config = o.config.withDefaults(app.Store.Schema)
	app.AddTasks(wiring.Tasks{EveryMinute: []wiring.Task{{Name: "outbox retention", Run: o.tend}}})
}

func (o *outbox) listeners(events *catalog.Catalog) ([]*wiring.Listener, []error) {
	listeners, problems := record.Listeners(events, o.rules, o.write)
	for _, l := range listeners {
		l.Inline, l.Transactional, l.Batch = true, true, batch
		handle := l.Handle
		l.Handle = func(ctx context.Context, db bun.IDB, deliveries []wiring.Delivery) (err error) {
			defer func() { // a route runs in Publish, where nothing else would catch it
				if cause := recover(); cause != nil {
					err = fmt.Errorf("a route to topic %q panicked: %v", l.Name, cause)
				}
			}()
			return handle(ctx, db, deliveries)
		}
	}
	if o.shared {
		problems = append(problems, fmt.Errorf("%w: two buses were given one Outbox; call debezium.Outbox for each", ErrConfig))
	}
	return listeners, append(problems, o.config.check()...)
}
