package dispatch

import (
	"crypto/rand"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/store"
)

func TestANoticeWakesTheOwnerOfItsShardsAndNobodyElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := store.Receipt{Listener: 7, XID: rapid.Uint64Min(1).Draw(t, "xid"), Shards: 1 << rapid.IntRange(0, 63).Draw(t, "shard"), Ended: rapid.Bool().Draw(t, "ended")}
		p := &pump{reading: store.Shards(rapid.Uint64().Draw(t, "owned")), wakeReader: newSignal()}
		d := &Dispatcher{sender: "me"}
		d.tenure.Store(&tenure{pumps: map[int]*pump{7: p}})

		d.heard(d.notice([]store.Receipt{r}))
		require.False(t, p.fresh, "its own notice")
		d.heard((&Dispatcher{sender: "other"}).notice([]store.Receipt{{Listener: 8, Shards: store.AllShards}, r}))
		require.Equal(t, p.reading&r.Shards != 0, p.fresh)
		require.Equal(t, p.fresh && !r.Ended, p.writer == r.XID)
	})
}

func TestTheLongestNoticeFitsInANotification(t *testing.T) {
	receipts := make([]store.Receipt, noticeSize)
	for i := range receipts {
		receipts[i] = store.Receipt{Listener: math.MaxInt32, XID: math.MaxUint64, Shards: store.AllShards}
	}
	require.Less(t, len((&Dispatcher{sender: rand.Text()}).notice(receipts)), 8000)
}
