package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/console"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

const ok = http.StatusOK

func TestEachPageShowsItsRows(t *testing.T) {
	tables.OnBothDrivers(t, func(t *testing.T, s *tables.Tables) {
		r := rigOn(t, s)
		views := []string{"blocked", "publications", "delayed", "archive", "discarded", "rejected"}
		for _, view := range views {
			assert.Contains(t, r.get(ok, "?view="+view), "There are none.", view)
		}
		s.One("key-of-blocked", dead)
		s.One("key-of-publications", "")
		s.Complete("archive", s.One("key-of-archive", ""))
		tables.Counted(t, 1)(registry.New(s.DB, s.Schema).Discard(t.Context(), registry.Filter{IDs: []int64{s.One("key-of-discarded", "")}}, "a test order"))
		s.Exec(`INSERT INTO {schema}.delayed (due_at, event_id, version, only_listener, shard, skip, event, key, payload)
			VALUES (now() + interval '76.5 hours', gen_random_uuid(), 1, 0, 0, '{}', 'billing.PaymentOverdue', 'key-of-delayed', '{}')`)
		s.Exec(`INSERT INTO {schema}.inbox_rejected (consumer, topic, key, payload, headers, reason)
			VALUES ('crm.leads', 'leads', 'key-of-rejected', '<xml/>', 'source=legacy', 'it is not JSON')`)

		for _, view := range views {
			page := r.get(ok, "?view="+view)
			for _, other := range views {
				assert.Equal(t, view == other || view == "publications" && other == "blocked", strings.Contains(page, "key-of-"+other), "%s on %s", other, view)
			}
		}
		assert.Contains(t, r.get(ok, "?view=discarded"), "a test order")
		assert.Contains(t, r.get(ok, "?view=delayed"), "in 3d 4h")
		assert.Regexp(t, `it is not JSON .* source legacy <xml/>`, text(r.get(ok, "?view=rejected&consumer=CRM.Leads")))
		assert.Contains(t, r.get(ok, "?view=rejected&consumer=crm.other"), "Nothing matches.")
	})
}

func TestTheOverviewLeadsWithWhatIsStuck(t *testing.T) {
	r := newRig(t)
	r.Many(3, "order-7")
	for _, key := range []string{"a", "b", "c"} {
		r.One(key, failed)
	}
	r.Exec(`UPDATE {schema}.publication SET ` + dead + ` WHERE id = (SELECT min(id) FROM {schema}.publication WHERE listener = 2)`)
	r.Exec(`INSERT INTO {schema}.throughput VALUES (date_trunc('minute', now()), 1, 1, 1200, 0), (date_trunc('minute', now() - interval '2 hours'), 1, 2, 30, 5)`)

	page := text(r.get(ok, ""))
	assert.Regexp(t, `Dead 1 .* Failed 3 .* Pending 5 `, page)
	assert.Regexp(t, `order-7 mail.send billing.InvoiceIssued .* the ledger is closed 4 failed attempts. Waits for a person. 2 Resubmit`, page)
	assert.Regexp(t, `Run by mail.send 1 0 2 .* nobody never ran .* audit.record 0 3 3 `, page)
	assert.Contains(t, page, "1,200 completed 0 failed attempts")
	assert.Contains(t, text(r.get(ok, "?span=6h")), "1,230 completed 5 failed attempts")
	assert.Contains(t, text(r.get(ok, "?span=24h&listener=mail.send")), " 30 completed 5 failed attempts")
}

func TestAnEventShowsEachListenersOutcome(t *testing.T) {
	r := newRig(t)
	event := uuid.New()
	ids := r.Publish(store.Entry{EventID: event, Key: "7", Payload: []byte(`{"amountCents":9007199254740993}`), Metadata: "tenant=north"})
	r.Complete("archive", ids[0])
	r.Exec(`UPDATE {schema}.publication SET ` + failed)

	for _, link := range []string{fmt.Sprint("?view=event&id=", ids[1]), "?view=event&event_id=" + event.String()} {
		page := text(r.get(ok, link))
		assert.Contains(t, page, "for mail.send failed")
		assert.Contains(t, page, `{ "amountCents": 9007199254740993 }`)
		assert.Contains(t, page, "tenant north")
		assert.Regexp(t, `audit.record #\d+ completed .* mail.send #\d+ failed the mail server is down`, page)
	}
	assert.Contains(t, r.get(http.StatusNotFound, "?view=event&id=999"), "publication 999: not found")
}

func TestFiltersAreTakenAsPeopleTypeThem(t *testing.T) {
	r := newRig(t)
	id := r.One("old", dead+`, published_at = now() - interval '8 days'`)
	r.One("new", "")
	for _, filter := range []string{"state=+Dead", "state=failed,dead", "older_than=1+week", "key=+old+", fmt.Sprint("id=%23", id), "listener=Audit.Record+&older_than=7d&event=&state="} {
		page := r.get(ok, "?view=publications&"+filter)
		assert.Contains(t, page, ">old</a>", filter)
		assert.NotContains(t, page, ">new</a>", filter)
	}
	page := r.get(http.StatusBadRequest, "?view=publications&older_than=7")
	assert.Contains(t, page, "needs one of the units")
	assert.Contains(t, page, `name="older_than" value="7"`, "the form keeps what was typed")
}

func TestAMistypedNameOffersTheNearOnes(t *testing.T) {
	r := newRig(t)
	r.One("found", "")
	assert.Contains(t, r.follow(r.get(http.StatusBadRequest, "?view=publications&listener=audit.recrod"), tables.Audit), ">found</a>")
	assert.Contains(t, r.follow(r.get(ok, "?view=publications&event=billing.InvoicePayd"), tables.Paid), ">found</a>")
}

func TestPagingReachesEveryRowOnce(t *testing.T) {
	r := newRig(t)
	r.Many(60, "k")
	r.Exec(`INSERT INTO {schema}.inbox_rejected (consumer, topic, payload, headers, reason) SELECT 'crm.leads', 'leads', '', '', 'unreadable' FROM generate_series(1, 40)`)
	for link, want := range map[string]struct {
		row    string
		counts [2]int
	}{"?view=publications&listener=mail.send": {`class="lead"`, [2]int{50, 10}}, "?view=rejected": {"unreadable", [2]int{20, 20}}} {
		first := r.get(ok, link)
		second := r.follow(first, "Next page")
		assert.Equal(t, want.counts, [2]int{strings.Count(first, want.row), strings.Count(second, want.row)}, link)
		assert.NotContains(t, second, "Next page")
	}
}

func TestAnyKeyCanBeFollowedFromItsLink(t *testing.T) {
	r := newRig(t)
	for _, key := range []string{"a", " a", `"a"`, "a\n", "a\x00\xff", "a&key=b#c", "a\u202e"} {
		id := r.One(key, "")
		page := r.get(ok, r.find(r.get(ok, fmt.Sprint("?view=event&id=", id)), `<a class="mono" href="([^"]*)"`))
		assert.Equal(t, 1, strings.Count(page, `class="lead"`), "%q", key)
		assert.Contains(t, page, fmt.Sprintf("#%d<", id), "%q", key)
	}
}

func TestALargePayloadIsCut(t *testing.T) {
	r := newRig(t)
	for want, payload := range map[string]string{
		"The first 64 KiB are shown": strings.Repeat("é", 2<<20),
		"Binary. The first 4.0 KiB":  strings.Repeat("\x00\xff", 2<<20),
		"[[[[]]]]":                   strings.Repeat("[", 9000) + strings.Repeat("]", 9000),
	} {
		page := r.get(ok, fmt.Sprint("?view=event&id=", r.Publish(store.Entry{Payload: []byte(payload)})[0]))
		assert.Contains(t, page, want)
		assert.Less(t, len(page), 100<<10)
	}
}

func TestTheMapShowsModulesEventsListenersAndTopics(t *testing.T) {
	r := newRig(t)
	r.Listener(store.Subscription{Name: "externalize.invoices.v1", Events: []string{tables.Issued}})
	r.Listener(store.Subscription{Name: "billing.bill", Events: []string{"orders.Placed", "shop.Made"}}, store.Rename{Former: "shop.Made", Name: "orders.Placed"})
	r.Listener(store.Subscription{Name: "modulith.schedules", Events: []string{"modulith.Alarm"}})
	r.One("k", dead)

	page := text(r.get(ok, "?view=modules"))
	for _, want := range []string{
		"module billing, to audit, invoices.v1, mail ",
		"module orders, to billing ",
		"event billing.InvoiceIssued, to invoices.v1, mail.send, audit.record ",
		"topic invoices.v1, from billing.InvoiceIssued ",
		"listener billing.bill, from orders.Placed billing.bill",
		"audit.record 1 stuck",
		"audit 1 stuck",
	} {
		assert.Contains(t, page, want)
	}
	assert.NotContains(t, page, "Alarm", "the library's own plumbing is no module")
	assert.NotContains(t, page, "shop.Made", "a former name is no event of its own")
}

func TestTheMapOfManyModulesIsAMatrix(t *testing.T) {
	r := newRig(t)
	var events []string
	for i := range 45 {
		events = append(events, fmt.Sprintf("m%02d.Made", i))
	}
	r.Listener(store.Subscription{Name: "search.index", Events: events})
	assert.Regexp(t, `audit mail search billing 2 1 m00 1 m01 1 `, text(r.get(ok, "?view=modules")))
}

func TestAMissingSchemaIsExplained(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, handler: console.New(pgtest.DB(t), console.Config{Schema: pgtest.Schema(t), MayRead: anyone})}
	require.Contains(t, text(r.get(http.StatusInternalServerError, "")), registry.ErrSchemaTooOld.Error())
}
