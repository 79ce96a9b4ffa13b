package telemetry_test

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
)

// OpenTelemetry hands its placeholders over to the first SDK only, so this needs a process of its own.
func TestAnSDKThatIsInstalledAfterTheBusIsUsed(t *testing.T) {
	const fresh = "MODULITH_TEST_FRESH_PROCESS"
	if os.Getenv(fresh) == "" {
		process := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
		process.Env = append(os.Environ(), fresh+"=1")
		out, err := process.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	l := telemetry.New(store.New(nil, ""), propagation.TraceContext{}).Listener("audit.record", false)
	require.False(t, l.Active(t.Context()))

	spans := installTracing(t)
	require.True(t, l.Active(t.Context()))
	scrape := installMetrics(t)
	require.NoError(t, l.Attempt(t.Context(), []*store.Publication{{}}, func(context.Context) error { return nil }))
	l.Settled(dispatch.Tally{Completed: 1})

	assert.Len(t, spans.Ended(), 1)
	assert.EqualValues(t, 1, scrape().sum("modulith_publications_completed_total"))
}
