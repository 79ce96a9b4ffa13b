package catalog_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/catalog"
)

// These types record which of their methods was called, and with what.
type (
	viaJSON   struct{ Got string }
	viaText   string
	viaBoth   string
	viaStream struct{ A int }
	intJSON   int
	byteText  byte
	keeper    struct{ Got []byte } // breaks the contract of UnmarshalJSON
)

func (v *viaJSON) UnmarshalJSON(b []byte) error  { v.Got += "json " + string(b); return nil }
func (v *viaText) UnmarshalText(b []byte) error  { *v += viaText("text " + string(b)); return nil }
func (v *viaBoth) UnmarshalJSON(b []byte) error  { *v += viaBoth("json " + string(b)); return nil }
func (v *viaBoth) UnmarshalText(b []byte) error  { *v += viaBoth("text " + string(b)); return nil }
func (v *intJSON) UnmarshalJSON(b []byte) error  { *v = intJSON(len(b)); return nil }
func (v *byteText) UnmarshalText(b []byte) error { *v = byteText(len(b)); return nil }
func (v *keeper) UnmarshalJSON(b []byte) error   { v.Got = b; return nil }

func (v *viaStream) UnmarshalJSONFrom(d *jsontext.Decoder) error { v.A = -1; return d.SkipValue() }

type (
	octet       byte
	textPointer *viaText
	Base        struct{ A, Ab int }
	inner       struct{ K string }
	embedding   struct {
		*Base
		inner
		AB   int
		Next *embedding
	}
	namedEmbedding struct {
		inner `json:"a"`
	}
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

// chance draws types and payloads. Most payloads nearly fit their type.
type chance struct{ *rand.Rand }

func pick[T any](c chance, from ...T) T { return from[c.IntN(len(from))] }

func (c chance) typ(depth int) reflect.Type {
	switch n := c.IntN(10); {
	case depth == 0 || n > 4:
		return pick(c, typesOf(false, "", 0, int8(0), int64(0), uint8(0), uint64(0), uintptr(0), float32(0), 0.0,
			[]byte{}, [2]byte{}, []octet{}, json.RawMessage{}, json.Number(""), time.Time{}, time.Second,
			uuid.UUID{}, &big.Int{}, netip.Addr{}, sql.NullString{}, struct{}{},
			viaJSON{}, viaText(""), viaBoth(""), viaStream{}, intJSON(0), byteText(0), []byteText{}, keeper{}, textPointer(nil),
			embedding{}, namedEmbedding{}, struct{ viaJSON }{}, struct{ time.Time }{})...)
	case n == 0:
		return reflect.PointerTo(c.typ(depth - 1))
	case n == 1:
		return reflect.SliceOf(c.typ(depth - 1))
	case n == 2:
		return reflect.ArrayOf(c.IntN(3), c.typ(depth-1))
	case n == 3:
		key := pick(c, typesOf("", "", int8(0), uint64(0), time.Second, viaText(""), viaBoth(""), intJSON(0), byteText(0), uuid.UUID{})...)
		return reflect.MapOf(key, c.typ(depth-1))
	}
	return c.object(depth - 1)
}

func (c chance) object(depth int) reflect.Type {
	fields := make([]reflect.StructField, 1+c.IntN(2))
	for i := range fields {
		tag := pick(c, "", "", "", "a", "ab", "a_b", "k", "é")
		if c.IntN(3) == 0 {
			tag += pick(c, ",omitempty", ",omitzero", ",string", ",string", ",string", ",", ",embed", ",inline", ",unknown",
				",case:strict", ",case:ignore", ",format:hex", ", string", "€", "'x'", "-")
		}
		fields[i] = reflect.StructField{Name: []string{"A", "Ab"}[i], Type: c.typ(depth), Tag: reflect.StructTag(fmt.Sprintf("json:%q", tag))}
	}
	return reflect.StructOf(fields)
}

func (c chance) number() string {
	return pick(c, "0", "1", "7", "-1", "-0", "127", "128", "256", "1.0", "1e2", "1.5", "01", "+1", "-", "1_0", "0x1p2", " 1", "1 ",
		"9223372036854775807", "9223372036854775808", "-9223372036854775809", "18446744073709551615", "25000000000000000000",
		"1e39", "1e309", "1e-400", "1.00000017881393432617187499", "null", "true")
}

func (c chance) text() string {
	if c.IntN(3) == 0 {
		return `"` + c.number() + `"`
	}
	return `"` + pick(c, "", "a", `\"a\"`, `\"null\"`, `\u0031`, `\u0000\n\/`, `\ud83d\ude42`, "🙂", `\ud800`, `\udc00x`, "\xff", "\x01", `\x`,
		"YQ==", "YQ", `YW\nI=`, "YR==", "YWI=", "::1", "0198c5a2-7b1e-7c3a-9f00-0123456789ab",
		"2030-01-02T03:04:05Z", "2030-01-02T03:04:05.123456789+02:00", "2030-01-02T3:04:05,5Z", "2030-01-02T03:04:05+24:00", `2030-01-02T03:04:05\u005a`) + `"`
}

func (c chance) several(open, end string, item func() string) string {
	items := make([]string, c.IntN(4))
	for i := range items {
		items[i] = pick(c, "", "", " ") + item() + pick(c, "", "", "\n")
	}
	return open + strings.Join(items, ",") + end
}

func (c chance) value(t reflect.Type, depth int) string {
	kind := t.Kind()
	switch {
	case depth == 0 || c.IntN(8) == 0:
		return pick(c, "null", "null", "true", "false", "{}", "[]", "[1, 2]", `{"A":1}`, c.number(), c.text())
	case kind == reflect.Pointer:
		return c.value(t.Elem(), depth)
	case kind == reflect.Map:
		return c.several("{", "}", func() string { return c.text() + ":" + c.value(t.Elem(), depth-1) })
	case (kind == reflect.Slice || kind == reflect.Array) && (t.Elem().Kind() != reflect.Uint8 || c.IntN(2) == 0):
		return c.several("[", "]", func() string { return c.value(t.Elem(), depth-1) })
	case kind == reflect.Struct && t.NumField() > 0 && (depth == maxDepth || c.IntN(3) > 0):
		return c.several("{", "}", func() string {
			field := t.Field(c.IntN(t.NumField()))
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" || c.IntN(8) == 0 {
				name = pick(c, field.Name, field.Name, field.Name, pick(c, "a", "AB", "aB", "a-b", "K", "\u212a", `\u0041`, "É", "x"))
			}
			return `"` + name + `":` + c.value(field.Type, depth-1)
		})
	case kind == reflect.Bool:
		return pick(c, "true", "false", `"true"`)
	case kind < reflect.Complex64 && c.IntN(3) > 0:
		return c.number()
	}
	return c.text()
}

const maxDepth = 5

// requireDecodesAsEncodingJSON holds Decode against encoding/json, and the fast path against the slow one.
func requireDecodesAsEncodingJSON(t *testing.T, event *catalog.Event, payload []byte) {
	t.Helper()
	lent := bytes.Clone(payload)
	got, err := event.Decode(lent, 1, "")
	clear(lent) // the result must not point into it

	want := reflect.New(event.Type).Interface()
	if json.Unmarshal(payload, want) != nil {
		require.ErrorIs(t, err, catalog.ErrUndecodable, "%s from %q", event.Type, payload)
		return
	}
	if err == nil {
		require.Equal(t, want, got, "%s from %q", event.Type, payload)
	}
	strict := json.NewDecoder(bytes.NewReader(payload))
	strict.DisallowUnknownFields()
	if payload[0] == '{' && len(bytes.TrimSpace(payload)) == len(payload) && strict.Decode(reflect.New(event.Type).Interface()) == nil {
		require.NoError(t, err, "%s from %q", event.Type, payload)
		return
	}
	_, slowErr := event.Decode(append([]byte(" "), payload...), 1, "") // the space keeps it off the fast path
	require.Equal(t, slowErr == nil, err == nil, "%s from %q: %v, %v", event.Type, payload, slowErr, err)
}

func TestAnyTypeDecodesAsWithEncodingJSON(t *testing.T) {
	c := chance{rand.New(rand.NewPCG(1, 2))}
	fast := 0
	for range 2500 {
		declared := catalog.Declared{Module: "shop", Declaration: catalog.Declare(c.object(2), "E")}
		events, mistakes := catalog.New([]catalog.Declared{declared})
		if len(mistakes) > 0 {
			continue
		}
		event := events.All()[0]
		for range 30 {
			payload := []byte(c.value(event.Type, maxDepth))
			requireDecodesAsEncodingJSON(t, event, payload)
			if len(payload) > len("{}") && event.ReadsWithV2(payload) {
				fast++
			}
		}
	}
	assert.Greater(t, fast, 2500, "too few payloads reach json/v2 for the test to tell")
}

// everyday has the kinds of field that events commonly have.
type everyday struct {
	_ struct{} `externalize:"topic"`
	embedding
	ID     int64 `json:"id,string" event:"key"`
	Count  *uint8
	Ratio  float32 `json:"ratio,omitempty"`
	OK     bool
	At     time.Time `json:"at,omitzero"`
	Wait   time.Duration
	UUID   uuid.UUID
	Big    *big.Int
	Bytes  []byte
	Pair   [2]byte
	Raw    json.RawMessage
	Lines  []placed
	ByName map[string]*string
	ByID   map[int16]viaText
	Own    viaJSON
	Hidden chan int `json:"-"`
}

const everydayPayload = `{"A":1,"Ab":2,"K":"\u20ac\n🙂","AB":3,"Next":{"Next":null},"id":"9007199254740993","Count":255,"ratio":0.1,"OK":true,` +
	`"at":"2030-01-02T03:04:05.6+02:00","Wait":1000,"UUID":"0198c5a2-7b1e-7c3a-9f00-0123456789ab","Big":25000000000000000000,"Bytes":"YWI=",` +
	`"Pair":[1,2],"Raw":{"a": [1e999]},"Lines":[{"ID":1}],"ByName":{"a":null,"b":""},"ByID":{"-1":"x"},"Own":[1]}`

func TestEverydayTypesTakeTheFastPath(t *testing.T) {
	assert.True(t, eventOf[everyday](t).ReadsWithV2([]byte(everydayPayload)))
}

func FuzzDecodeAgainstEncodingJSON(f *testing.F) {
	event := eventOf[everyday](f)
	f.Add([]byte(everydayPayload))
	c := chance{rand.New(rand.NewPCG(3, 4))}
	for range 100 {
		f.Add([]byte(c.value(event.Type, maxDepth)))
	}
	f.Fuzz(func(t *testing.T, payload []byte) { requireDecodesAsEncodingJSON(t, event, payload) })
}

func TestThePayloadsThatJSONV2IsLenientWithDecodeAsWithEncodingJSON(t *testing.T) {
	event := eventOf[everyday](t)
	for _, payload := range []string{`{"id":"+1"}`, `{"ByID":{"null":""}}`, `{"at":"2030-01-02T03:04:05\u005a"}`} {
		requireDecodesAsEncodingJSON(t, event, []byte(payload))
	}
}
