package debezium

import (
	"fmt"
	"sync/atomic"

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

	app                *wiring.App
	store              *store.Store
	insertSQL, lookSQL string
	shared             bool        // a second bus was given it
	warned             atomic.Bool // of the connector's current absence
}

func (o *outbox) attach(app *wiring.App) {
	if o.store != nil {
		o.shared = true
		return
	}
	o.app, o.store, o.insertSQL, o.lookSQL = app, app.Store, app.Store.SQL(insertSQL), app.Store.SQL(lookSQL)
	o.config = o.config.withDefaults(app.Store.Schema)
	app.AddTasks(wiring.Tasks{EveryMinute: []wiring.Task{{Name: "outbox retention", Run: o.tend}}})
}

func (o *outbox) listeners(events *catalog.Catalog) ([]*wiring.Listener, []error) {
	listeners, problems := record.Listeners(events, o.rules, o.write)
	for _, l := range listeners {
		l.Inline, l.Transactional, l.Batch = true, true, batch
		l.Handle = o.writeOrQueue(l)
	}
	if o.shared {
		problems = append(problems, fmt.Errorf("%w: two buses were given one Outbox; call debezium.Outbox for each", ErrConfig))
	}
	return listeners, append(problems, o.config.check()...)
}
