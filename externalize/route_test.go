package externalize_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// fixedMetadata puts the same metadata on every event.
type fixedMetadata map[string]string

func (m fixedMetadata) Inject(_ context.Context, carrier propagation.TextMapCarrier) {
	for name, value := range m {
		carrier.Set(name, value)
	}
}

func (fixedMetadata) Extract(ctx context.Context, _ propagation.TextMapCarrier) context.Context {
	return ctx
}

func (fixedMetadata) Fields() []string { return nil }

func TestACommittedEventBecomesABareRecordWithHeaders(t *testing.T) {
	s := newShop(t)
	s.config.Propagator = fixedMetadata{"tenant": "acme", "id": "not the event's"}
	require.NoError(t, s.start(s.toKafka()))
	rollback := errors.New("roll back")
	require.ErrorIs(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		require.NoError(t, s.billing.Publish(ctx, tx, Issued{Invoice: 6}))
		return rollback
	}), rollback)

	s.publish(Issued{Invoice: 7, Note: "<é>"}, Paid{Invoice: 7})

	records := s.delivered("invoices")
	archived, _, err := s.bus.Archive().List(t.Context(), registry.Filter{Listener: "externalize.invoices"}, registry.Page{})
	require.NoError(t, err)
	require.Len(t, records, 1)
	require.Len(t, archived, 1)
	id := archived[0].EventID.String()
	assert.Equal(t, "7", string(records[0].Key))
	assert.Equal(t, `{"invoice":7,"step":0,"note":"<é>"}`, string(records[0].Value))
	assert.Equal(t, map[string]string{
		"id": id, "_watermill_message_uuid": id, "tenant": "acme",
		"event-name": "billing.Issued", "event-version": "1", "content-type": "application/json",
	}, records[0].Headers)
}

func TestARouteSelectsMapsAndSetsKeyAndHeaders(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(s.toKafka(externalize.Route[*Paid]{
		Topic:   " payments ",
		When:    func(e *Paid) bool { return e.Customer != "internal" },
		Map:     func(e *Paid) any { return map[string]int{"paid": e.Invoice} },
		Key:     func(e *Paid) string { return e.Customer },
		Headers: func(*Paid) map[string]string { return map[string]string{"event-name": "Payment", "region": "eu"} },
	})))

	s.publish(Paid{Invoice: 1, Customer: "internal"}, Paid{Invoice: 2, Customer: "acme"})

	records := s.delivered("payments")
	require.Len(t, records, 1)
	assert.Equal(t, `acme {"paid":2}`, fmt.Sprintf("%s %s", records[0].Key, records[0].Value))
	assert.Subset(t, records[0].Headers, map[string]string{"event-name": "Payment", "region": "eu", "content-type": "application/json"})
	written, err := s.bus.Archive().Count(t.Context(), registry.Filter{})
	require.NoError(t, err)
	assert.Equal(t, 1, written, "an event that is left out costs no row")
}

type xmlCodec struct{}

func (xmlCodec) ContentType() string                { return "application/xml" }
func (xmlCodec) Marshal(v any) ([]byte, error)      { return xml.Marshal(v) }
func (xmlCodec) Unmarshal(data []byte, v any) error { return xml.Unmarshal(data, v) }

func TestARouteReplacesTheAnnotationOnItsTopicAndAddsToItOnAnother(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(s.toKafka(
		externalize.Route[Issued]{Map: func(Issued) any { return []byte("raw") }},
		externalize.Route[invoiceEvent]{Topic: "payments", Map: func(e invoiceEvent) any { return e.invoice() }, Codec: xmlCodec{}},
	)))

	s.publish(Issued{Invoice: 1}, Voided{Invoice: 1})

	for topic, want := range map[string][]string{
		"invoices": {"application/octet-stream raw", `application/json {"invoice":1,"step":0}`},
		"payments": {"application/xml <int>1</int>", "application/xml <int>1</int>"},
	} {
		var got []string
		for _, record := range s.delivered(topic) {
			got = append(got, record.Headers["content-type"]+" "+string(record.Value))
		}
		assert.Equal(t, want, got)
	}
}

func TestARoutesKeyOrdersItsTopicWhateverBytesItHas(t *testing.T) {
	s := newShop(t)
	s.config.Propagator = fixedMetadata{externalize.MetadataKey: "not the record's"}
	keys := []string{"acme", "nul\x00", "\xff", strings.Repeat("long", 1000), ""}
	require.NoError(t, s.start(s.toKafka(externalize.Route[Paid]{Topic: "payments", Key: func(e Paid) string { return keys[e.Invoice%len(keys)] }})))
	var events []any
	want := map[string][]int{}
	for i := range 300 { // each event has a key of its own, which orders nothing
		events = append(events, Paid{Invoice: i, Step: i})
		want[keys[i%len(keys)]] = append(want[keys[i%len(keys)]], i)
	}

	s.publish(events...)

	got := steps(t, s.delivered("payments"))
	assert.ElementsMatch(t, want[""], got[""])
	delete(want, "")
	delete(got, "")
	assert.Equal(t, want, got)
}

func TestAnOldPayloadGoesAsStoredUnlessARouteMapsIt(t *testing.T) {
	type issuedV2 struct {
		_      struct{} `externalize:"invoices"`
		Number int      `json:"number" event:"key"`
	}
	s := newShop(t)
	s.config.PublishOnly = true
	require.NoError(t, s.start(s.toKafka(externalize.Route[Issued]{Topic: "payments"})))
	s.publish(Issued{Invoice: 1}, Issued{Invoice: 2})

	s.config.PublishOnly = false
	require.NoError(t, s.start(
		s.toKafka(externalize.Route[issuedV2]{Topic: "payments", When: func(e issuedV2) bool { return e.Number == 1 }, Map: func(e issuedV2) any { return e }}),
		modules.Event[issuedV2]("Issued", modules.Version(2), modules.Upcast(1, func(e Issued) issuedV2 { return issuedV2{Number: e.Invoice} })),
	))

	var stored []string
	for _, record := range s.delivered("invoices") {
		stored = append(stored, record.Headers["event-version"]+" "+string(record.Value))
	}
	assert.ElementsMatch(t, []string{`1 {"invoice":1,"step":0}`, `1 {"invoice":2,"step":0}`}, stored)
	mapped := s.delivered("payments")
	require.Len(t, mapped, 1, "When also applies to rows that were written without it")
	assert.Equal(t, `2 {"number":1}`, mapped[0].Headers["event-version"]+" "+string(mapped[0].Value))
}

func TestARecordThatARouteCannotMakeGoesDeadWithTheReason(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.start(s.toKafka(externalize.Route[Paid]{
		Topic:   "payments",
		Map:     func(e Paid) any { return []any{nil, make(chan int), e, e}[e.Invoice] },
		Headers: func(e Paid) map[string]string { return map[string]string{e.Customer: "x"} },
	})))

	s.publish(Paid{0, 0, "a"}, Paid{1, 0, "a"}, Paid{2, 0, "id"}, Paid{3, 0, "a"})

	s.await(3, dead())
	s.await(3, registry.Filter{})
	for i, reason := range []string{"Map returned nil", "can't encode the chan int", `sets "id", which is reserved`} {
		assert.Contains(t, s.incomplete(dead())[i].LastError, reason)
	}
	assert.Len(t, s.records("payments"), 1)
}

func TestStartReportsEveryMistakeOfRoutesAndPublisherAtOnce(t *testing.T) {
	type undeclared struct{}
	s := newShop(t)

	err := s.start(externalize.To(kafka.Publisher(kafka.Config{}),
		nil,
		externalize.Route[undeclared]{Topic: "a"},
		externalize.Route[fmt.Stringer]{Topic: "a"},
		externalize.Route[Paid]{},
		externalize.Route[Paid]{Topic: "two words"},
		externalize.Route[Paid]{Topic: "a", Codec: xmlCodec{}},
		externalize.Route[Issued]{},
		externalize.Route[invoiceEvent]{Topic: "invoices"},
	))

	require.ErrorIs(t, err, kafka.ErrConfig)
	for _, want := range []string{
		"it is nil", "undeclared: the event is not declared", "Stringer: no declared event implements it",
		"billing.Paid has no externalize tag", `bad topic "two words"`, "Codec encodes only what Map returns",
		`another route takes event billing.Issued to topic "invoices"`, "Brokers is empty",
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, s.start(externalize.To(nil)), "nil publisher")
	assert.ErrorContains(t, s.start(externalize.Externalizer{}), "nothing forwards it")
}
