package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/store"
)

func TestOnlyShortTransactionsOfAQuietSystemAreAnnouncedBeforeTheirCommit(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		gap, open time.Duration
		listeners int
		early     bool
	}{
		"quiet":          {gap: 10 * ms, open: 6 * ms, listeners: 1, early: true},
		"busy":           {gap: ms, open: ms, listeners: 1},
		"lengthy":        {gap: 100 * ms, open: 50 * ms, listeners: 1},
		"many listeners": {gap: 10 * ms, open: 6 * ms, listeners: 20},
	} {
		t.Run(name, func(t *testing.T) {
			everythingEnded, err := store.ParseSnapshot("1000:1000:")
			require.NoError(t, err)
			w, now := newWatcher(nil), time.Now()
			for xid := uint64(1); xid <= 50; xid++ {
				var receipts []store.Receipt
				for listener := range c.listeners {
					receipts = append(receipts, store.Receipt{Listener: listener, XID: xid, Shards: 1})
				}
				w.watch(receipts, now)
				early, lookAt := w.plan()
				require.False(t, lookAt.After(now.Add(store.Awaited)))
				if xid > 25 {
					require.Equal(t, c.early, len(early) > 0)
				}
				require.Empty(t, w.forget(store.Snapshot{}, now))
				for i := range receipts {
					receipts[i].Ended = true
				}
				require.ElementsMatch(t, receipts, w.forget(everythingEnded, now.Add(c.open)), "each is announced at its end in any case")
				now = now.Add(c.gap)
			}
		})
	}
}

func TestManyStatementsOfATransactionAreWatchedAsOne(t *testing.T) {
	ended, err := store.ParseSnapshot("1000:1000:")
	require.NoError(t, err)
	w, now := newWatcher(nil), time.Now()
	for shards := range store.Shards(256) {
		w.watch([]store.Receipt{{Listener: 1, XID: 7, Shards: shards}}, now)
	}
	require.Equal(t, []store.Receipt{{Listener: 1, XID: 7, Shards: 255, Ended: true}}, w.forget(ended, now))
}
