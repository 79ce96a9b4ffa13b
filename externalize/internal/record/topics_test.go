package record

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/catalog"
)

func TestOrderKeysAreStorableAndEqualOnlyForEqualKeys(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	event := &catalog.Event{}
	orders := topic{event: {Key: func(key any) string { return key.(string) }}}
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "\x00", "\xc3", strings.Repeat("k", catalog.MaxKey)}), 0, 3),
		func(parts []string) string { return strings.Join(parts, "") })

	rapid.Check(t, func(t *rapid.T) {
		a, b := keys.Draw(t, "a"), keys.Draw(t, "b")
		orderA, _ := orders.orderKey(event, a)
		orderB, _ := orders.orderKey(event, b)
		require.Equal(t, a == b, orderA == orderB)
		require.Equal(t, a == "", orderA == "")
		require.LessOrEqual(t, len(orderA), catalog.MaxKey)
		require.True(t, orderA == a || len(a) > catalog.MaxKey, "or it would not share its order with an event that has it as its own key")
	})
}
