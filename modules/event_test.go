package modules_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/modules"
)

func catalogOf(d modules.Declaration) (*catalog.Catalog, []error) {
	return catalog.New([]catalog.Declared{{Module: "shop", Declaration: catalog.Declaration(d)}})
}

func eventOf(t *testing.T, d modules.Declaration) *catalog.Event {
	t.Helper()
	c, mistakes := catalogOf(d)
	require.Empty(t, mistakes)
	return c.All()[0]
}

type (
	pricedV1 struct{ Euros int }
	pricedV2 struct{ Cents int }
	priced   struct {
		Cents    int
		Currency string
	}
)

func addCurrency(old *pricedV2) priced { return priced{old.Cents, "EUR"} }

func TestOldPayloadsPassThroughEachLaterUpcast(t *testing.T) {
	event := eventOf(t, modules.Event[priced]("Priced", modules.Version(3), modules.Formerly("Quoted"),
		modules.Upcast(2, addCurrency),
		modules.Upcast(1, func(old pricedV1) pricedV2 { return pricedV2{old.Euros * 100} }),
	))
	assert.Equal(t, []string{"shop.Quoted"}, event.Formerly)

	for version, payload := range map[int]string{1: `{"Euros":2}`, 2: `{"Cents":200}`, 3: `{"Cents":200,"Currency":"EUR"}`} {
		got, err := event.Decode([]byte(payload), version, "")
		require.NoError(t, err)
		assert.Equal(t, &priced{200, "EUR"}, got)
	}
}

func TestAVersionThatThisBuildCannotReadIsNeverGuessedAt(t *testing.T) {
	event := eventOf(t, modules.Event[priced]("Priced", modules.Version(3), modules.Upcast(2, addCurrency)))

	_, err := event.Decode([]byte(`{"Cents":200}`), 1, "")
	require.ErrorIs(t, err, catalog.ErrUndecodable)
	assert.ErrorContains(t, err, "add modules.Upcast(1, ...)")

	_, err = event.Decode([]byte(`{"Euros":2}`), 2, "")
	require.ErrorIs(t, err, catalog.ErrUndecodable, "an Upcast's old struct is checked for renames too")

	_, err = event.Decode([]byte(`{"Cents":200}`), 4, "")
	require.ErrorIs(t, err, catalog.ErrNewerVersion)
	assert.NotErrorIs(t, err, catalog.ErrUndecodable)
}

func TestAFaultyKeyFunctionOrUpcastGivesAnError(t *testing.T) {
	event := eventOf(t, modules.Event[priced]("Priced", modules.Version(2),
		modules.Key(func(e priced) string { return e.Currency[:3] }),
		modules.Upcast(1, func(old pricedV1) *priced {
			if old.Euros > 0 {
				panic(old)
			}
			return nil
		}),
	))

	_, _, err := event.Encode(&priced{})
	require.ErrorIs(t, err, catalog.ErrUnencodable)
	assert.ErrorContains(t, err, "reading its key panicked: runtime error: slice bounds")

	for payload, want := range map[string]string{`{"Euros":1}`: "panicked", `{"Euros":0}`: "returned nil"} {
		_, err = event.Decode([]byte(payload), 1, "")
		require.ErrorIs(t, err, catalog.ErrUndecodable)
		assert.ErrorContains(t, err, want)
	}
}

type protobuf struct{}

func (protobuf) ContentType() string           { return "application/x-protobuf" }
func (protobuf) Marshal(v any) ([]byte, error) { return proto.Marshal(v.(proto.Message)) }
func (protobuf) Unmarshal(data []byte, v any) error {
	return proto.Unmarshal(data, v.(proto.Message))
}

func TestAProtobufMessageIsAnEvent(t *testing.T) {
	event := eventOf(t, modules.Event[*apipb.Api]("Released", modules.Codec(protobuf{}), modules.Key((*apipb.Api).GetName)))
	assert.Equal(t, "application/x-protobuf", event.Codec.ContentType())

	for _, sent := range []*apipb.Api{{Name: "billing", Methods: []*apipb.Method{{Name: "Issue"}}}, {}} {
		key, payload, err := event.Encode(event.Pointer(sent))
		require.NoError(t, err)
		assert.Equal(t, sent.GetName(), key)
		assert.NotNil(t, payload)

		got, err := event.Decode(payload, 1, event.Optional)
		require.NoError(t, err)
		assert.True(t, proto.Equal(sent, catalog.As[proto.Message](got)))
	}

	_, err := event.Decode([]byte{0xff}, 1, "")
	require.ErrorIs(t, err, catalog.ErrUndecodable)
	assert.ErrorIs(t, err, proto.Error)
}

func TestATypeThatItsCodecCannotBringBackIsAMistake(t *testing.T) {
	_, mistakes := catalogOf(modules.Event[priced]("Priced", modules.Codec(protobuf{})))
	assert.ErrorContains(t, errors.Join(mistakes...), "codec modules_test.protobuf can't bring back a zero modules_test.priced")

	_, mistakes = catalogOf(modules.Event[*apipb.Api]("Released"))
	assert.ErrorContains(t, errors.Join(mistakes...), "modules.Codec")
}
