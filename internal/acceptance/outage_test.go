package acceptance

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

func TestLeasesLostByALiveProcessDoNotMakeItsEventDead(t *testing.T) {
	w := newWorld(t)
	gate := w.gate()
	w.start(modulith.Config{Lease: shortLease}, listener.On("a", func(ctx context.Context, _ Thing) error { return gate.pass(ctx) })).publish(Thing{})
	for lost := range 7 {
		w.await("it runs again", func() bool {
			require.Zero(t, w.count(in(registry.Dead)))
			return len(gate.waiting.all()) > lost
		})
		w.exec(`SELECT {schema}.leave(id, true) FROM {schema}.instance`) // as a peer does to one that it can't hear
	}
	gate.open()
	w.awaitOwed(0)
}
