package document_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math/big"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/document"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/modulithtest"
)

type (
	Tree[T any] struct {
		Value    T
		Children []*Tree[T]
	}
	Tags   []string
	Nested map[string]Nested
	Audit  struct{ By string }
	Base   struct{ Region *string }

	// Awkward has the types whose JSON does not follow from their kind.
	Awkward struct {
		_ struct{} `externalize:"awkward"`
		*Audit
		Base
		ID       uuid.UUID `event:"key"`
		At       time.Time
		Until    *time.Time
		Bytes    []byte
		Digest   [2]byte
		Raw      json.RawMessage
		Number   json.Number
		Quoted   int64  `json:"quoted,string"`
		Maybe    *int64 `json:"maybe,string"`
		Omitted  string `json:",omitempty"`
		Zero     Audit  `json:"zero,omitzero"`
		Hidden   string `json:"-"`
		Tagged   *Audit `jsonschema:"nullable"`
		Big      *big.Int
		IP       net.IP
		Addr     netip.Addr
		Tags     Tags
		Nested   Nested
		ByNumber map[int]*Audit
		ByID     map[uuid.UUID][]string
		Tree     Tree[time.Duration]
		Inline   struct{ List []int }
	}
)

func parse(t *testing.T, r io.Reader) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(r)
	require.NoError(t, err)
	return value
}

func compile(t *testing.T, file any, pointer string) *jsonschema.Schema {
	t.Helper()
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft7) // which AsyncAPI's schemas extend
	require.NoError(t, c.AddResource("file.json", file))
	schema, err := c.Compile("file.json#" + pointer)
	require.NoError(t, err)
	return schema
}

// describe returns a bus's document, having checked it by the official schema.
func describe(t *testing.T, bus *modulith.Bus, options ...document.Option) map[string]any {
	t.Helper()
	text, err := document.AsyncAPI(bus, options...)
	require.NoError(t, err)
	packed, err := os.ReadFile("testdata/asyncapi/3.0.0.json.gz")
	require.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	official, doc := compile(t, parse(t, unpacked), ""), parse(t, bytes.NewReader(text))
	require.NoError(t, official.Validate(doc))
	require.Error(t, official.Validate(parse(t, bytes.NewReader(bytes.ReplaceAll(text, []byte(`"send"`), []byte(`"publish"`))))))
	return doc.(map[string]any)
}

func TestRealRecordsMatchTheirSchemas(t *testing.T) {
	app := modulithtest.Start(t, func(_ *bun.DB, bus *modulith.Bus) {
		for _, step := range steps(bus) {
			step()
		}
		bus.Module("ödd").Declare(modules.Event[Awkward]("Awkward"))
	}, modulithtest.Routes(routes...))
	app.Publish(OrderPlaced{OrderID: 1, Email: "a@example.com"}, InvoiceIssued{InvoiceID: 1<<63 - 1}, Awkward{}, Awkward{
		Audit: &Audit{"x"}, Base: Base{new("eu")}, ID: uuid.New(), At: time.Now(), Until: new(time.Now()), Bytes: []byte{0xff},
		Raw: json.RawMessage(`[1]`), Number: "1.5", Quoted: -1, Maybe: new(int64(2)), Omitted: "x", Zero: Audit{"y"}, Tagged: &Audit{},
		Big: big.NewInt(7), IP: net.IPv6loopback, Addr: netip.IPv6Loopback(), Tags: Tags{"a"}, Nested: Nested{"a": nil, "b": {"c": {}}},
		ByNumber: map[int]*Audit{-1: nil, 1: {}}, ByID: map[uuid.UUID][]string{uuid.New(): nil},
		Tree: Tree[time.Duration]{Children: []*Tree[time.Duration]{nil, {Value: time.Second}}},
	})
	doc := describe(t, app.Bus)

	for topic, c := range map[string]struct{ message, field string }{
		"invoices": {"billing.InvoiceIssued", "amountCents"}, "shop.orders": {"orders.OrderPlaced", "id"}, "awkward": {"_c3b6dd.Awkward", "Tree"},
	} {
		message := "/channels/" + topic + "/messages/" + c.message
		payload, headers := compile(t, doc, message+"/payload"), compile(t, doc, message+"/headers")
		require.NotEmpty(t, app.Records(topic))
		for _, record := range app.Records(topic) {
			sent := map[string]any{}
			for name, value := range record.Headers {
				sent[name] = value
			}
			require.NoError(t, headers.Validate(sent))

			value := parse(t, bytes.NewReader(record.Value)).(map[string]any)
			require.NoError(t, payload.Validate(value))
			value["addedLater"] = true
			require.NoError(t, payload.Validate(value))
			value[c.field] = "of the wrong type"
			require.Error(t, payload.Validate(value))
			delete(value, c.field)
			require.Error(t, payload.Validate(value))
		}
	}
}

func TestSamplesShowWhatARouteMapsTo(t *testing.T) {
	route := externalize.Route[Awkward]{Map: func(e Awkward) any {
		if e.By == "" { // panics without an Audit
			return &PublicOrder{}
		}
		return e.Audit
	}}
	bus := newBus(nil, route)
	bus.Module("odd").Declare(modules.Event[Awkward]("Awkward"))
	_, err := document.AsyncAPI(bus)
	require.ErrorContains(t, err, "pass one to Samples")

	doc := describe(t, bus, document.Samples(Awkward{Audit: &Audit{}}, &Awkward{Audit: &Audit{"x"}}))
	payload := compile(t, doc, "/channels/awkward/messages/odd.Awkward/payload")
	require.NoError(t, payload.Validate(map[string]any{"id": 1}))
	require.NoError(t, payload.Validate(map[string]any{"By": "x"}))
	require.Error(t, payload.Validate(map[string]any{}))
}

func TestBytesGetAContentTypeAndNoSchema(t *testing.T) {
	route := externalize.Route[InvoiceIssued]{Map: func(InvoiceIssued) any { return []byte("1") }}
	bus := newBus(nil, route)
	bus.Module("billing").Declare(modules.Event[InvoiceIssued]("InvoiceIssued"))
	text, err := json.Marshal(describe(t, bus))
	require.NoError(t, err)
	require.Contains(t, string(text), `"contentType":"application/octet-stream"`)
	require.NotContains(t, string(text), "payload")
}
