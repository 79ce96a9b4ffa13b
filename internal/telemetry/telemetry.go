// Package telemetry reports what a bus does: spans and metrics through
// OpenTelemetry's global providers, by its messaging conventions, and warnings
// about what stays stuck.
//
// Until an SDK is installed, which may be after the start, an event costs a few
// atomic loads. No payload, key or error text leaves through a span or a metric.
package telemetry

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

const (
	scope = "github.com/modulith/modulith"

	schemaKey      = attribute.Key("modulith.schema")
	listenerKey    = attribute.Key("modulith.listener")
	stateKey       = attribute.Key("modulith.state")
	publicationKey = attribute.Key("modulith.publication.id")
	attemptKey     = attribute.Key("modulith.attempt")
)

// Telemetry is the instruments of one bus.
type Telemetry struct {
	store      *store.Store
	registry   *registry.Registry
	propagator propagation.TextMapPropagator

	tracer      trace.Tracer
	placeholder trace.TracerProvider // the global provider for as long as none is installed

	meter                   metric.Meter
	published               metric.Int64Counter
	completed, failed, dead metric.Int64Counter
	handlerTime, lag        metric.Float64Histogram
	backlog, instances      metric.Int64ObservableGauge
	oldestAge               metric.Float64ObservableGauge

	clock atomic.Pointer[reading]

	mu     sync.Mutex
	gauges metric.Registration
}

// New returns the telemetry of a bus. It does not touch the database.
func New(s *store.Store, propagator propagation.TextMapPropagator) *Telemetry {
	provider := otel.GetTracerProvider()
	t := &Telemetry{
		store: s, registry: registry.New(s.DB, s.Schema), propagator: propagator,
		tracer: provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		meter:  otel.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)),
	}
	// Unlike an instrument, a tracer can't be asked whether it is enabled, and the placeholder's allocates for each span.
	if kind := reflect.TypeOf(provider); kind.Kind() == reflect.Pointer && kind.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		t.placeholder = provider
	}
	t.makeInstruments()
	return t
}

func (t *Telemetry) makeInstruments() {
	about, unit := metric.WithDescription, metric.WithUnit
	seconds := metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)

	t.published = made(messagingconv.NewClientSentMessages(t.meter)).Inst()
	t.handlerTime = made(messagingconv.NewProcessDuration(t.meter, seconds)).Inst()
	t.completed = made(t.meter.Int64Counter("modulith.publications.completed", unit("{publication}"), about("Publications whose listener succeeded.")))
	t.failed = made(t.meter.Int64Counter("modulith.attempts.failed", unit("{attempt}"), about("Attempts that failed and were charged.")))
	t.dead = made(t.meter.Int64Counter("modulith.publications.dead", unit("{publication}"), about("Publications that went dead.")))
	t.lag = made(t.meter.Float64Histogram("modulith.delivery.lag", unit("s"), seconds, about("Time from publication to the start of the attempt that succeeded.")))
	t.backlog = made(t.meter.Int64ObservableGauge("modulith.backlog", unit("{publication}"), about("Incomplete publications.")))
	t.oldestAge = made(t.meter.Float64ObservableGauge("modulith.backlog.oldest_age", unit("s"), about("Time since the oldest incomplete publication was published.")))
	t.instances = made(t.meter.Int64ObservableGauge("modulith.listener.instances", unit("{instance}"), about("Instances that run the listener.")))
}

// made leaves an instrument's error to OpenTelemetry's handler. The instrument is usable regardless.
func made[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

func (t *Telemetry) tracing() bool { return otel.GetTracerProvider() != t.placeholder }

// Active reports whether an SDK wants spans or metrics. It allocates nothing.
func (t *Telemetry) Active(ctx context.Context) bool {
	return t.tracing() || t.handlerTime.Enabled(ctx) || t.lag.Enabled(ctx) || t.published.Enabled(ctx)
}

// operation returns the attributes that the conventions demand of every span and metric.
func (t *Telemetry) operation(name string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameKey.String("modulith"), semconv.MessagingOperationName(name),
		semconv.MessagingOperationTypeKey.String(name), schemaKey.String(t.store.Schema),
	}
}

// ErrPanic stands for the error of code that did not return.
var ErrPanic = errors.New("panic")

// fail marks the span, and returns the error's type. Its text may quote a payload, so that stays out.
func fail(span trace.Span, err error) attribute.KeyValue {
	kind := semconv.ErrorType(err)
	if errors.Is(err, ErrPanic) {
		kind = semconv.ErrorTypeKey.String("panic")
	}
	span.SetAttributes(kind)
	span.SetStatus(codes.Error, "")
	return kind
}
