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
	w.start(modulith.Config{}, listener.On("a", func(ctx context.Context, _ Thing) error { return gate.pass(ctx) })).publish(Thing{})
	for lost := range 7 {
		w.await("it runs again", func() bool {
			require.Zero(t, w.count(in(registry.Dead)))
			return len(gate.waiting.all()) > lost
		})
		w.await("it is thrown out, as by a peer that can't hear it", func() bool {
			return w.number(`SELECT count(*) FROM {schema}.instance WHERE {schema}.leave(id, true)`) == 1
		})
	}
	gate.open()
	w.awaitOwed(0)
}
