package telemetry_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// The providers are global, so these tests run one at a time.
func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	patience = time.Minute
	secret   = "s3cret"
)

type order struct {
	Customer string `json:"customer" event:"key"`
	Outcome  string `json:"outcome"`
}

type shop struct {
	*modulith.Bus
	t      *testing.T
	db     *bun.DB
	schema string
	orders *modules.Module
}

func newShop(t *testing.T, config modulith.Config) *shop {
	s := &shop{t: t, db: pgtest.DB(t), schema: pgtest.Schema(t)}
	config.Schema, config.Propagator, config.Logger = s.schema, propagation.TraceContext{}, slog.New(slog.DiscardHandler)
	config.Lease = pgtest.Lease
	s.Bus = modulith.New(s.db, config)
	s.orders = s.Module("orders")
	s.orders.Declare(modules.Event[order]("Placed"))
	t.Cleanup(func() { assert.NoError(t, s.Stop(context.Background())) })
	return s
}

func (s *shop) publish(ctx context.Context, events ...any) {
	s.t.Helper()
	require.NoError(s.t, s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return s.orders.Publish(ctx, tx, events...) }))
}

func (s *shop) awaitNonePending() {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		n, err := s.Registry().Count(s.t.Context(), registry.Filter{States: []registry.State{registry.Pending}})
		return err == nil && n == 0
	}, patience, 10*time.Millisecond)
}

func installTracing(t *testing.T) *tracetest.SpanRecorder {
	before, spans := otel.GetTracerProvider(), tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	t.Cleanup(func() { otel.SetTracerProvider(before) })
	return spans
}

// installMetrics returns a function that scrapes OpenTelemetry's Prometheus exporter, with its defaults.
func installMetrics(t testing.TB) func() page {
	gathered := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(gathered))
	require.NoError(t, err)
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	t.Cleanup(func() { otel.SetMeterProvider(noop.NewMeterProvider()) })
	return func() page {
		response := httptest.NewRecorder()
		promhttp.HandlerFor(gathered, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return page(response.Body.String())
	}
}

// withGauges scrapes until a page has the gauges, which are left out when the database is slow.
func withGauges(t *testing.T, scrape func() page) (p page) {
	t.Helper()
	require.Eventually(t, func() bool {
		p = scrape()
		return p.sum("modulith_backlog") >= 0
	}, patience, 10*time.Millisecond)
	return p
}

// A page is what Prometheus would scrape.
type page string

// sum adds the series of a metric that have all the given labels. It is -1 if there is none.
func (p page) sum(metric string, labels ...string) float64 {
	total := -1.0
	for line := range strings.Lines(string(p)) {
		matches := strings.HasPrefix(line, metric+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total = max(total, 0) + value
		}
	}
	return total
}
