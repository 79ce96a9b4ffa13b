package telemetry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/telemetry"
)

// event returns all that telemetry does for one event and one listener, were its outcome stored on its own.
func event() func() {
	t := telemetry.New(store.New(nil, ""), propagation.TraceContext{})
	l := t.Listener("audit.record", false)
	ctx, rows := context.Background(), []*store.Publication{{Event: "billing.Issued", PublishedAt: time.Now()}}
	nothing := func(context.Context) error { return nil }
	return func() {
		if t.Active(ctx) {
			_ = t.Publish(ctx, map[string]int{"billing.Issued": 1}, nothing)
		}
		if l.Active(ctx) {
			_ = l.Attempt(ctx, rows, nothing)
		}
		l.Settled(dispatch.Tally{Completed: 1})
	}
}

func TestWithoutAnSDKAnEventAllocatesNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, event()))
}

func BenchmarkEvent(b *testing.B) {
	measure := func(b *testing.B) {
		b.ReportAllocs()
		for do := event(); b.Loop(); {
			do()
		}
	}
	b.Run("unused", measure)
	b.Run("metrics", func(b *testing.B) {
		installMetrics(b)
		measure(b)
	})
}
