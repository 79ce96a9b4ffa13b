package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

type invoice struct {
	_        struct{} `externalize:"invoices"`
	Customer string   `json:"customer" event:"key"`
}

// ended stops the bus, which waits for its handlers, and returns the spans by name.
func (s *shop) ended(recorder *tracetest.SpanRecorder) map[string][]sdktrace.ReadOnlySpan {
	s.awaitNonePending()
	require.NoError(s.t, s.Stop(s.t.Context()))
	spans := map[string][]sdktrace.ReadOnlySpan{}
	for _, span := range recorder.Ended() {
		spans[span.Name()] = append(spans[span.Name()], span)
		assert.NotContains(s.t, fmt.Sprint(attributes(span), span.Status(), span.Events()), secret)
	}
	return spans
}

func attributes(span sdktrace.ReadOnlySpan) map[attribute.Key]any {
	all := map[attribute.Key]any{}
	for _, a := range span.Attributes() {
		all[a.Key] = a.Value.AsInterface()
	}
	return all
}

func TestOneTraceRunsFromTheRequestThroughAListenerIntoKafkasHeaders(t *testing.T) {
	recorder := installTracing(t)
	server, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.CreateTopic(t.Context(), "invoices", 1))
	s := newShop(t, modulith.Config{Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: server.Brokers, Timeout: patience}))})
	billing := s.Module("billing")
	billing.Declare(modules.Event[invoice]("Issued"))
	billing.Listen(listener.OnTx("issue", func(ctx context.Context, db bun.IDB, e order) error {
		return billing.Publish(ctx, db, invoice{Customer: e.Customer})
	}))
	require.NoError(t, s.Start(t.Context()))

	ctx, request := otel.Tracer("test").Start(t.Context(), "request")
	s.publish(ctx, order{Customer: secret})
	spans := s.ended(recorder)

	parent := request.SpanContext()
	for _, name := range []string{"send orders.Placed", "process billing.issue", "send billing.Issued", "process externalize.invoices"} {
		require.Len(t, spans[name], 1, name)
		assert.Equal(t, parent.SpanID(), spans[name][0].Parent().SpanID(), name)
		parent = spans[name][0].SpanContext()
	}
	records, err := server.Read(t.Context(), "invoices", 1)
	require.NoError(t, err)
	carried := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier(records[0].Headers)))
	assert.Equal(t, request.SpanContext().TraceID(), carried.TraceID())
	assert.Equal(t, spans["send billing.Issued"][0].SpanContext().SpanID(), carried.SpanID())

	assert.Equal(t, trace.SpanKindProducer, spans["send orders.Placed"][0].SpanKind())
	assert.Equal(t, trace.SpanKindConsumer, spans["process billing.issue"][0].SpanKind())
	assert.Subset(t, attributes(spans["process externalize.invoices"][0]), map[attribute.Key]any{
		"messaging.system.name": "modulith", "messaging.operation.type": "process",
		"messaging.destination.name": "billing.Issued", "messaging.message.id": records[0].Headers["id"],
	})
}

func TestEventsThatAreSentTogetherEachHaveTheirOwnSpanTraceAndOutcome(t *testing.T) {
	const events = 20
	recorder := installTracing(t)
	server, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.CreateTopic(t.Context(), "orders", 1))
	s := newShop(t, modulith.Config{Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: server.Brokers}),
		externalize.Route[order]{Topic: "orders", Key: func(order) string { return "" }})})
	require.NoError(t, s.Start(t.Context()))

	require.NoError(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) (err error) {
		for range events {
			err = errors.Join(err, s.orders.Publish(ctx, tx, order{}))
		}
		return errors.Join(err, s.orders.Publish(ctx, tx, order{Outcome: strings.Repeat("x", 2<<20)}))
	}))
	spans := s.ended(recorder)

	require.Len(t, spans["process externalize.orders"], events+1)
	parents := map[any]trace.SpanContext{}
	for _, span := range spans["process externalize.orders"] {
		if span.Status().Code != codes.Error {
			parents[attributes(span)["messaging.message.id"]] = span.Parent()
		}
	}
	require.Len(t, parents, events)
	records, err := server.Read(t.Context(), "orders", events)
	require.NoError(t, err)
	traces := map[trace.TraceID]bool{}
	for _, record := range records {
		carried := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier(record.Headers)))
		assert.Equal(t, carried, parents[record.Headers["id"]])
		traces[carried.TraceID()] = true
	}
	assert.Len(t, traces, events)
}

func TestABatchLinksToEachOfItsPublishersOnce(t *testing.T) {
	recorder := installTracing(t)
	s := newShop(t, modulith.Config{})
	s.orders.Listen(listener.OnBatch("totals", func(context.Context, bun.IDB, []order) error { return nil }))
	require.NoError(t, s.Start(t.Context()))
	require.NoError(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		return errors.Join(s.orders.Publish(ctx, tx, order{Customer: "a"}, order{Customer: "a"}), s.orders.Publish(ctx, tx, order{Customer: "a"}))
	}))
	spans := s.ended(recorder)

	require.Len(t, spans["process orders.totals"], 1)
	batch := spans["process orders.totals"][0]
	assert.False(t, batch.Parent().IsValid())
	assert.EqualValues(t, 3, attributes(batch)["messaging.batch.message_count"])
	require.Len(t, batch.Links(), 2)
	for i, link := range batch.Links() {
		assert.Equal(t, spans["send orders.Placed"][i].SpanContext().SpanID(), link.SpanContext.SpanID())
	}
}

func TestAFailedAttemptsSpanHasTheErrorsTypeButNotItsText(t *testing.T) {
	recorder := installTracing(t)
	s := newShop(t, modulith.Config{})
	s.orders.Listen(
		listener.On("fails", func(_ context.Context, e order) error { return errors.New(e.Customer) }, listener.Retry()),
		listener.On("panics", func(_ context.Context, e order) error { panic(e.Customer) }, listener.Retry()))
	require.NoError(t, s.Start(t.Context()))
	s.publish(t.Context(), order{Customer: secret})
	spans := s.ended(recorder)

	for name, kind := range map[string]string{"process orders.fails": "*errors.errorString", "process orders.panics": "panic"} {
		require.Len(t, spans[name], 1)
		assert.Equal(t, codes.Error, spans[name][0].Status().Code)
		assert.Equal(t, kind, attributes(spans[name][0])["error.type"])
	}
}

func TestAScheduledEventIsSentInASpanAndCounted(t *testing.T) {
	recorder, scrape := installTracing(t), installMetrics(t)
	s := newShop(t, modulith.Config{})
	heard := make(chan struct{}, 1)
	s.orders.Schedule(modules.Cron("yearly", "0 0 1 1 *", func(time.Time) order { return order{Customer: secret} }, modules.CatchUp(1)))
	s.orders.Listen(listener.On("note", func(context.Context, order) error { heard <- struct{}{}; return nil }))
	require.NoError(t, s.Start(t.Context()))
	s.exec(`CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql VOLATILE RETURN clock_timestamp() + interval '367 days'`)
	require.Eventually(t, func() bool { return len(heard) > 0 }, patience, 10*time.Millisecond)

	assert.EqualValues(t, 1, scrape().sum("messaging_client_sent_messages_total", "orders.Placed"))
	spans := s.ended(recorder)
	require.Len(t, spans["send orders.Placed"], 1)
	assert.Equal(t, spans["send orders.Placed"][0].SpanContext().SpanID(), spans["process orders.note"][0].Parent().SpanID())
}
