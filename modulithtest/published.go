package modulithtest

import (
	"reflect"
	"slices"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/store"
)

// logSQL copies each publication to a log, in the transaction that writes it. So the log has
// delayed and addressed events, and none that was rolled back.
const logSQL = `
CREATE TABLE {schema}.test_log (id bigint, event_id uuid, event text, version int, payload bytea);
CREATE FUNCTION {schema}.test_log() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO {schema}.test_log VALUES (NEW.id, NEW.event_id, NEW.event, NEW.version, NEW.payload);
	IF NEW.listener = 1 THEN RETURN NULL; END IF; -- the first listener of an empty schema
	RETURN NEW;
END $$;
CREATE TRIGGER test_log BEFORE INSERT ON {schema}.publication FOR EACH ROW EXECUTE FUNCTION {schema}.test_log();`

// subscribeLog gives every event a subscriber whose rows go only to the log, in case nobody else listens.
func (a *App) subscribeLog() {
	a.t.Helper()
	log := store.Subscription{Name: "modulithtest.published"}
	for _, event := range a.plan.Catalog.All() {
		log.Events = append(log.Events, event.Name)
	}
	_, err := a.wired.Store.Subscribe(a.t.Context(), []store.Subscription{log}, nil)
	a.must("subscribing", err)
}

// Published returns the committed events of type E, in the order of their
// publication, once the handlers are at rest. E is a declared event type, a
// pointer to one, or an interface such as any. A delayed event counts from when it is due.
func Published[E any](a *App) []E {
	a.t.Helper()
	wanted := a.plan.Catalog.Matching(reflect.TypeFor[E]())
	if len(wanted) == 0 { // or a test that expects none could never fail
		a.t.Fatalf("modulithtest: no declared event is a %v; wire the module that declares it", reflect.TypeFor[E]())
	}
	a.rest()
	type logged struct {
		event   string
		version int
		payload []byte
	}
	rows, err := store.Collect(a.t.Context(), a.DB.DB, func(r *logged) []any { return []any{&r.event, &r.version, &r.payload} },
		a.wired.Store.SQL(`SELECT event, version, payload FROM (
			SELECT DISTINCT ON (event_id) * FROM {schema}.test_log ORDER BY event_id, id) first ORDER BY id`))
	a.must("reading the published events", err)
	var events []E
	for _, row := range rows {
		if event := a.plan.Catalog.Named(row.event); slices.Contains(wanted, event) {
			pointer, err := event.Decode(row.payload, row.version, event.Optional)
			a.must("decoding a published event", err)
			events = append(events, catalog.As[E](pointer))
		}
	}
	return events
}

// One returns the published event of type E, and fails the test unless there is exactly one.
func One[E any](a *App) E {
	a.t.Helper()
	events := Published[E](a)
	if len(events) != 1 {
		var types []reflect.Type
		for _, event := range Published[any](a) {
			types = append(types, reflect.TypeOf(event))
		}
		a.t.Fatalf("modulithtest: want one %v, got %d; the published events are %v", reflect.TypeFor[E](), len(events), types)
	}
	return events[0]
}
