package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// Publish runs publish in a producer's span, whose context the events then carry to their
// listeners and to Kafka. events counts them by name. They count as sent whether or not the
// transaction commits, because a transaction tells nobody how it ended.
func (t *Telemetry) Publish(ctx context.Context, events map[string]int, publish func(context.Context) error) (err error) {
	name, about, total := "send", t.operation("send"), 0
	for event, n := range events {
		if total += n; len(events) == 1 {
			name, about = "send "+event, append(about, semconv.MessagingDestinationName(event))
		}
	}
	if total > 1 {
		about = append(about, semconv.MessagingBatchMessageCount(total))
	}
	ctx, span := t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(about...))
	err = ErrPanic
	defer func() {
		outcome := t.operation("send")
		if err != nil {
			outcome = append(outcome, fail(span, err))
		}
		for event, n := range events {
			t.published.Add(ctx, int64(n), metric.WithAttributes(append(slices.Clip(outcome), semconv.MessagingDestinationName(event))...))
		}
		span.End()
	}()
	return publish(ctx)
}
