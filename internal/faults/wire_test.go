//go:build unix

package faults_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/servers/loopback"
)

// A wire is a proxy whose connections can be cut, stalled or tampered with.
type wire struct {
	*toxiproxy.Proxy
	stall sync.RWMutex // every byte waits while it is locked, and arrives late

	repliesToLose atomic.Int64 // to COMMIT; each ends its connection
	stallAtCommit atomic.Bool  // lock stall just before a listener's COMMIT, and say so on stalled
	stalled       chan struct{}
	deaf          atomic.Bool  // a connection that listens goes silent for good
	swallowed     atomic.Int64 // messages to such connections
}

func newWire(t *testing.T, upstream string) *wire {
	port, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	w := &wire{Proxy: toxiproxy.NewProxy(server, "wire", port.Address(), upstream), stalled: make(chan struct{}, 1)}
	toxics.Register("tap", new(tap))
	for _, stream := range []string{"upstream", "downstream"} {
		added, err := w.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "tap", "stream": %q}`, stream)))
		require.NoError(t, err)
		added.Toxic.(*tap).wire = w
	}
	t.Cleanup(w.Stop)
	return w
}

// tap is a toxic that knows a few of PostgreSQL's messages.
type tap struct{ wire *wire }

const (
	commitReply = "C\x00\x00\x00\x0bCOMMIT\x00"
	listenReply = "C\x00\x00\x00\x0bLISTEN\x00"
	commitQuery = "Q\x00\x00\x00\x0bCOMMIT\x00"
)

// Pipe carries one direction of one connection.
func (t *tap) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	w := t.wire
	var listens, silent, hasEffect bool
	for chunk := range stub.Input {
		has := func(text string) bool { return bytes.Contains(chunk.Data, []byte(text)) }
		if silent = silent || listens && w.deaf.Load(); silent {
			w.swallowed.Add(1)
			continue
		}
		if w.repliesToLose.Load() > 0 && has(commitReply) {
			w.repliesToLose.Add(-1)
			return
		}
		if hasEffect && bytes.EqualFold(chunk.Data, []byte(commitQuery)) && w.stallAtCommit.CompareAndSwap(true, false) {
			w.stall.Lock()
			w.stalled <- struct{}{}
		}
		listens = listens || has(listenReply)
		hasEffect = has("truth.effect") || hasEffect && !has("BEGIN") && !has("begin")
		w.stall.RLock()
		w.stall.RUnlock() //nolint:staticcheck // it only waits
		stub.Output <- chunk
	}
}
