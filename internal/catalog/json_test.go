package catalog_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/catalog"
)

func TestThePayloadIsBareJSON(t *testing.T) {
	key, payload, err := eventOf[invoice](t).Encode(&invoice{InvoiceID: math.MaxInt64, SKU: "<a&b>", AmountCents: 4500})

	require.NoError(t, err)
	assert.Equal(t, "9223372036854775807", key)
	assert.Equal(t, []byte(`{"invoiceId":9223372036854775807,"sku":"<a&b>","amountCents":4500}`), payload) //nolint:testifylint // the bytes matter
}

// forSeeds runs a property on values from fixed seeds.
func forSeeds[V any](g *rapid.Generator[V], property func(V)) {
	for seed := range 500 {
		property(g.Example(seed))
	}
}

func TestTextComesBackEqualOrIsRefused(t *testing.T) {
	type note struct {
		Text  string
		ByKey map[string]int
		Raw   json.RawMessage
	}
	event := eventOf[note](t)
	pieces := rapid.SampledFrom([]string{"a", "\x00", `"`, `\`, `\ufffd`, "ufffd", "\ufffd", "\u2028", "🙂", "\xff", "\xf0\x9f", "\x99\x82"})
	forSeeds(rapid.SliceOfN(rapid.SliceOfN(pieces, 0, 3), 2, 2), func(texts [][]string) {
		text, key := strings.Join(texts[0], ""), strings.Join(texts[1], "")
		sent := &note{text, map[string]int{key: 1}, json.RawMessage(`"\ufffd<"`)}

		_, payload, err := event.Encode(sent)
		if !utf8.ValidString(text) || !utf8.ValidString(key) {
			require.ErrorIs(t, err, catalog.ErrUnencodable, "%q %q", text, key)
			return
		}
		require.NoError(t, err, "%q %q", text, key)
		got, err := event.Decode(payload, 1, "")
		require.NoError(t, err)
		require.Equal(t, sent, got)
	})
}

func TestABadPayloadDoesNotAffectTheNext(t *testing.T) {
	event := eventOf[placed](t)
	for _, bad := range []string{``, `null`, `[]`, `{"ID":1`, `{"ID":1}{"ID":2}`, `{"ID":1} x`, `{"ID":"1"}`} {
		_, err := event.Decode([]byte(bad), 1, "")
		require.ErrorIs(t, err, catalog.ErrUndecodable, bad)

		for _, good := range []string{`{"ID":3}`, `{"ID":3} `, "\n" + `{"id": 3}`} {
			got, err := event.Decode([]byte(good), 1, "")
			require.NoError(t, err)
			assert.Equal(t, &placed{3}, got)
		}
	}
}

type touchy struct{ Text string }

func (v touchy) MarshalText() ([]byte, error) {
	if v.Text == "panic" {
		panic("4111")
	}
	return nil, errors.New("4111")
}

func (*touchy) UnmarshalText(text []byte) error { panic(string(text)) }

func TestErrorsAndPanicsQuoteNoValue(t *testing.T) {
	type card struct {
		Small  int8
		At     time.Time
		Quoted int `json:",string"`
		ByName map[string]int
		ByID   map[int8]int
		Number json.Number
		Ratio  float64
		Touchy *touchy
	}
	event := eventOf[card](t)
	for _, payload := range []string{
		`{"Small":4111}`, `{"At":"4111"}`, `{"Quoted":"x4111"}`, `{"ByName":{"4111":""}}`, `{"ByID":{"4111":1}}`, `{"Touchy":"4111"}`, `{"4111":1}`, `{4111}`,
	} {
		_, err := event.Decode([]byte(payload), 1, "")
		require.ErrorIs(t, err, catalog.ErrUndecodable, payload)
		assert.NotContains(t, err.Error(), "4111")
	}
	for _, value := range []*card{{Number: "x4111"}, {Ratio: math.NaN()}, {Touchy: &touchy{}}, {Touchy: &touchy{"panic"}}} {
		_, _, err := event.Encode(value)
		require.ErrorIs(t, err, catalog.ErrUnencodable)
		assert.NotContains(t, err.Error(), "4111")
	}
}

func TestAMisfitIsNamedByItsFieldsAlone(t *testing.T) {
	type basket struct {
		ByCard map[string][]invoice `json:"byCard"`
	}

	_, err := eventOf[basket](t).Decode([]byte(`{"byCard":{"4111":[{"sku":1}]}}`), 1, "")

	assert.ErrorContains(t, err, `field "byCard.sku" holds a JSON number that does not fit string`)
}

type oneWay struct{ A int }

func (oneWay) MarshalText() ([]byte, error) { return nil, nil }

func TestATypeThatJSONWouldLoseIsAMistake(t *testing.T) {
	type Stamped struct {
		time.Time
		Amount int
	}
	type Self struct{ *Self }
	for want, err := range map[string]error{
		".secret: it is unexported":     mistakeOf[struct{ secret int }](),
		".placed: it is unexported":     mistakeOf[struct{ *placed }](),
		".A[].B: the type behind error": mistakeOf[struct{ A []struct{ B error } }](),
		"json.RawMessage":               mistakeOf[struct{ A map[string]any }](),
		"chan int has no JSON form":     mistakeOf[struct{ A chan int }](),
		"func() has no JSON form":       mistakeOf[struct{ A func() }](),
		"complex128 has no JSON form":   mistakeOf[struct{ A *complex128 }](),
		"oneWay marshals itself":        mistakeOf[struct{ A oneWay }](),
		"oneWay can't key":              mistakeOf[struct{ A map[oneWay]int }](),
		"float64 can't key":             mistakeOf[struct{ A map[float64]int }](),
		"store pointers in the map":     mistakeOf[struct{ A map[string]big.Int }](),
		"the embedded time.Time":        mistakeOf[Stamped](),
		"embeds itself":                 mistakeOf[Self](),
		`the same JSON name, "ID"`: mistakeOf[struct {
			placed
			ID string
		}](),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestOrdinaryTypesComeBackEqual(t *testing.T) {
	type Day struct{ time.Time }
	type rich struct {
		placed
		At     time.Time
		Day    Day
		ByID   map[uuid.UUID]*big.Int
		Big    big.Int
		Null   sql.NullString
		Bytes  []byte
		Next   *rich
		Hidden chan int `json:"-"`
	}
	at := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	sent := &rich{placed{1}, at, Day{at}, map[uuid.UUID]*big.Int{uuid.New(): big.NewInt(3)}, *big.NewInt(4), sql.NullString{Valid: true}, []byte{0xff}, nil, nil}
	event := eventOf[rich](t)

	_, payload, err := event.Encode(sent)
	require.NoError(t, err)
	got, err := event.Decode(payload, 1, event.Optional)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
}
