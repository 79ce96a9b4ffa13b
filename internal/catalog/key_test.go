package catalog_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/catalog"
)

type keyed[K any] struct {
	ID K `json:"-" event:"key"`
}

// keyOf also checks that the tag and the option agree.
func keyOf[K any](t *testing.T, id K) string {
	t.Helper()
	byTag, _, err := eventOf[keyed[K]](t).Encode(&keyed[K]{id})
	require.NoError(t, err)
	byOption, _, err := eventOf[placed](t, catalog.Key(func(*placed) K { return id })).Encode(&placed{})
	require.NoError(t, err)
	assert.Equal(t, byTag, byOption)
	return byTag
}

type maskedID string

func (maskedID) String() string { return "***" }

func TestKeysAreSpelledByTheirType(t *testing.T) {
	id := uuid.New()
	assert.Equal(t, "a b", keyOf(t, "a b"))
	assert.Equal(t, "0", keyOf(t, 0))
	assert.Equal(t, "-5", keyOf(t, int8(-5)))
	assert.Equal(t, "18446744073709551615", keyOf(t, ^uint64(0)))
	assert.Equal(t, id.String(), keyOf(t, id))
	assert.Equal(t, id.String(), keyOf(t, &id))
	assert.Equal(t, "c7", keyOf(t, maskedID("c7")))
	assert.Equal(t, "urn:x", keyOf(t, url.URL{Scheme: "urn", Opaque: "x"}))
	assert.Empty(t, keyOf(t, (*int)(nil)))
}

func TestATimeKeyIgnoresZoneAndMonotonicClock(t *testing.T) {
	type stamp struct{ time.Time }
	type day time.Time
	now := time.Now()
	tokyo := now.In(time.FixedZone("", 9*3600))
	want := now.UTC().Format(time.RFC3339Nano)

	for _, got := range []string{keyOf(t, now), keyOf(t, tokyo), keyOf(t, &tokyo), keyOf(t, stamp{tokyo}), keyOf(t, day(tokyo))} {
		assert.Equal(t, want, got)
	}
}

func TestTagsOfEmbeddedStructsCount(t *testing.T) {
	type Header struct {
		_  struct{} `externalize:"orders"`
		ID int      `event:"key"`
	}
	type order struct {
		Total int
		*Header
	}
	event := eventOf[order](t)
	assert.Equal(t, "orders", event.Topic)

	for want, value := range map[string]*order{"7": {Header: &Header{ID: 7}}, "": {}} {
		key, _, err := event.Encode(value)
		require.NoError(t, err)
		assert.Equal(t, want, key)
	}
}

func TestAKeyFunctionMayTakeAnInterface(t *testing.T) {
	key, _, err := eventOf[cancelled](t, catalog.Key(func(e interface{ String() string }) string { return e.String() })).Encode(&cancelled{})
	require.NoError(t, err)
	assert.Equal(t, "cancelled", key)
}

func TestAKeyThatCannotBeStoredIsRefused(t *testing.T) {
	assert.Len(t, keyOf(t, strings.Repeat("k", 1024)), 1024)
	assert.Equal(t, "a\x00b", keyOf(t, "a\x00b"))
	_, _, err := eventOf[keyed[string]](t).Encode(&keyed[string]{strings.Repeat("k", 1025)})
	require.ErrorIs(t, err, catalog.ErrUnencodable)
	assert.ErrorContains(t, err, "the limit is 1024")
}

func TestTagsThatWouldHaveNoEffectAreMistakes(t *testing.T) {
	type twoKeys struct {
		A, B int `event:"key"`
	}
	type blankKey struct {
		_ int `event:"key"`
	}
	type namedTopic struct {
		A int `externalize:"a"`
	}
	type twoTopics struct {
		invoice
		_ struct{} `externalize:"b"`
	}
	assert.ErrorContains(t, mistakeOf[twoKeys](), "2 keys (field A, field B)")
	assert.ErrorContains(t, mistakeOf[blankKey](), "must be exported")
	assert.ErrorContains(t, mistakeOf[namedTopic](), "belongs on a blank field")
	assert.ErrorContains(t, mistakeOf[twoTopics](), "a second topic")
	assert.ErrorContains(t, mistakeOf[struct{ Inner invoice }](), "Inner.InvoiceID has no effect")
	assert.ErrorContains(t, mistakeOf[keyed[[]byte]](), "field ID: []uint8 can't be a key")
}
