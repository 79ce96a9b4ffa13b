package system

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEventIsAbout250Bytes(t *testing.T) {
	payload, err := json.Marshal(newOrder(123456, 0))
	require.NoError(t, err)
	assert.InDelta(t, 250, len(payload), 15)
}

func TestARepeatedDeliveryCountsOnce(t *testing.T) {
	tally := newTally(Setup{Listeners: 2})
	for _, id := range []int64{0, 64, 0, 1000, 64} {
		tally.add(0, Order{ID: id})
	}
	tally.add(1, Order{ID: 64})
	seen, err := tally.Seen()
	require.NoError(t, err)
	assert.EqualValues(t, 4, seen)
}
