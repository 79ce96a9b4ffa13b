package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/modulith/modulith/internal/dispatch"
	"github.com/modulith/modulith/internal/store"
)

// maxLinks is as many as the SDK keeps by default.
const maxLinks = 128

// Listener is the telemetry of one listener. Its attributes are built once.
type Listener struct {
	*Telemetry
	spanName   string
	batch      bool
	processing []attribute.KeyValue
	succeeded  metric.MeasurementOption // processing, as a set
	own        metric.MeasurementOption
}

// Listener returns the telemetry of the named listener.
func (t *Telemetry) Listener(name string, batch bool) *Listener {
	processing := slices.Clip(append(t.operation("process"), semconv.MessagingDestinationSubscriptionName(name), listenerKey.String(name)))
	l := &Listener{
		Telemetry: t, spanName: "process " + name, batch: batch,
		processing: processing, succeeded: metric.WithAttributes(processing...), own: t.ofListener(name),
	}
	l.Settled(dispatch.Tally{}) // Prometheus misses the first increase of a counter that it has not seen at zero
	return l
}

func (t *Telemetry) ofListener(name string, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more, schemaKey.String(t.store.Schema), listenerKey.String(name))...)
}

// Settled counts outcomes that are stored.
func (l *Listener) Settled(tally dispatch.Tally) {
	l.count(l.completed, tally.Completed)
	l.count(l.failed, tally.Failed)
	l.count(l.dead, tally.Dead)
}

func (l *Listener) count(counter metric.Int64Counter, n int) {
	if ctx := context.Background(); counter.Enabled(ctx) {
		counter.Add(ctx, int64(n), l.own)
	}
}

// Attempt runs handle between Begin and its end.
func (l *Listener) Attempt(ctx context.Context, rows []*store.Publication, handle func(context.Context) error) (err error) {
	ctx, end := l.Begin(ctx, rows)
	err = ErrPanic
	defer func() { end(err) }()
	return handle(ctx)
}

// Begin times an attempt until end is called, and starts a consumer's span. That is a child of
// the span in ctx, if there is one, and links to the publishers of the rows.
func (l *Listener) Begin(ctx context.Context, rows []*store.Publication) (_ context.Context, end func(error)) {
	span := trace.SpanFromContext(context.Background())
	if l.tracing() {
		ctx, span = l.tracer.Start(ctx, l.spanName, trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(l.processing...), trace.WithAttributes(l.describe(rows)...), trace.WithLinks(l.publishers(rows)...))
	}
	began := time.Now()
	return ctx, func(err error) {
		took, outcome := time.Since(began), l.succeeded
		if err != nil {
			outcome = metric.WithAttributes(append(slices.Clip(l.processing), fail(span, err))...)
		} else if clock := l.clock.Load(); clock != nil {
			for _, row := range rows {
				l.lag.Record(ctx, max(0, clock.at(began).Sub(row.PublishedAt)).Seconds(), l.own)
			}
		}
		l.handlerTime.Record(ctx, took.Seconds(), outcome)
		span.End()
	}
}

func (l *Listener) describe(rows []*store.Publication) []attribute.KeyValue {
	if l.batch {
		return []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(rows))}
	}
	row := rows[0]
	return []attribute.KeyValue{
		semconv.MessagingDestinationName(row.Event), semconv.MessagingMessageID(row.EventID.String()),
		publicationKey.Int64(row.ID), attemptKey.Int(row.Attempts + 1),
	}
}

func (l *Listener) publishers(rows []*store.Publication) (links []trace.Link) {
	for i, row := range rows {
		if len(links) == maxLinks {
			break
		} else if row.Metadata == "" || i > 0 && row.Metadata == rows[i-1].Metadata {
			continue
		}
		metadata, _ := store.DecodeMetadata(row.Metadata)
		publisher := trace.SpanContextFromContext(l.propagator.Extract(context.Background(), propagation.MapCarrier(metadata)))
		if publisher.IsValid() && !slices.ContainsFunc(links, func(link trace.Link) bool { return link.SpanContext.Equal(publisher) }) {
			links = append(links, trace.Link{SpanContext: publisher})
		}
	}
	return links
}
