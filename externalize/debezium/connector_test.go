package debezium

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTheConnectorFileHoldsTheDefaultSettings(t *testing.T) {
	settings, err := Connector("", Config{})
	require.NoError(t, err)
	want, err := json.MarshalIndent(settings, "", "  ")
	require.NoError(t, err)
	if os.Getenv("UPDATE") != "" {
		require.NoError(t, os.WriteFile("connector.json", append(want, '\n'), 0o644))
	}
	file, err := os.ReadFile("connector.json")
	require.NoError(t, err)
	require.JSONEq(t, string(want), string(file), "run this test with UPDATE=1")
}

func TestEachSchemaGetsAValidSlotOfItsOwn(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	schemas := rapid.StringMatching(`(x{56})?[aAé1_](-?[aA_]){0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := schemas.Draw(t, "a"), schemas.Draw(t, "b")
		require.Regexp(t, slotName, defaultSlot(a))
		require.Equal(t, a == b, defaultSlot(a) == defaultSlot(b))
	})
}

func TestConnectorNamesEveryMistake(t *testing.T) {
	_, err := Connector("a b", Config{Retention: 24, MaxRecord: 4, Slot: "my-slot"})
	require.ErrorIs(t, err, ErrConfig)
	for _, mistake := range []string{`schema "a b"`, "Retention is 24ns", "MaxRecord is 4", `Slot is "my-slot"`} {
		require.ErrorContains(t, err, mistake)
	}
}
