package telemetry_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/listener"
)

// busyShop has completed two orders, and has one failed and one dead.
func busyShop(t *testing.T, clockAhead string) (*shop, func() page) {
	scrape := installMetrics(t)
	s := newShop(t, modulith.Config{Resubmit: modulith.Resubmit{OlderThan: modulith.Forever}})
	require.NoError(t, s.Registry().Migrate(t.Context()))
	s.exec(`CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp() + interval '` + clockAhead + `'`)
	s.exec(`ALTER TABLE {schema}.publication ALTER published_at SET DEFAULT {schema}.clock() - interval '10 minutes'`)
	s.orders.Listen(listener.On("ship", func(_ context.Context, e order) error {
		return map[string]error{"failed": errors.New(secret), "dead": listener.Permanent(errors.New(secret))}[e.Outcome]
	}, listener.Retry()))
	require.NoError(t, s.Start(t.Context()))
	require.Zero(t, scrape().sum("modulith_publications_dead_total"), "a counter is there before its first increase")

	s.publish(t.Context(), order{secret, ""}, order{secret, ""}, order{"a", "failed"}, order{"b", "dead"})
	s.awaitNonePending()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		p := scrape()
		assert.EqualValues(t, 2, p.sum("modulith_publications_completed_total", `modulith_listener="orders.ship"`))
		assert.EqualValues(t, 2, p.sum("modulith_attempts_failed_total"))
		assert.EqualValues(t, 1, p.sum("modulith_publications_dead_total"))
	}, patience, patience/6000)
	return s, scrape
}

func (s *shop) exec(query string) {
	_, err := s.db.DB.ExecContext(s.t.Context(), store.New(s.db, s.schema).SQL(query))
	require.NoError(s.t, err)
}

func TestEventsFromTheInboxCountAsPublishedOnce(t *testing.T) {
	scrape := installMetrics(t)
	s := newShop(t, modulith.Config{})
	consumer := inbox.New(s.orders, "orders", inbox.Event[order]())
	require.NoError(t, s.Start(t.Context()))
	for _, id := range []string{"1", "2", "1"} {
		require.NoError(t, consumer.Handle(message.NewMessage(id, []byte(`{}`))))
	}
	assert.EqualValues(t, 2, scrape().sum("messaging_client_sent_messages_total", `messaging_destination_name="orders.Placed"`))
}

func TestMetricsCountWhatHappenedAndTheGaugesEndWithTheBus(t *testing.T) {
	s, scrape := busyShop(t, "0")
	require.Error(t, s.db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		require.NoError(t, s.orders.Publish(ctx, tx, order{}))
		return errors.New("roll back")
	}))
	require.Error(t, s.orders.Publish(t.Context(), s.db, order{}))

	p := withGauges(t, scrape)
	assert.EqualValues(t, 6, p.sum("messaging_client_sent_messages_total", `messaging_destination_name="orders.Placed"`))
	assert.EqualValues(t, 1, p.sum("messaging_client_sent_messages_total", "error_type"))
	assert.EqualValues(t, 4, p.sum("messaging_process_duration_seconds_count"))
	assert.EqualValues(t, 2, p.sum("messaging_process_duration_seconds_count", "error_type"))
	for state, want := range map[string]float64{"pending": 0, "failed": 1, "dead": 1} {
		assert.Equal(t, want, p.sum("modulith_backlog", `modulith_state="`+state+`"`, s.schema), state)
	}
	assert.GreaterOrEqual(t, p.sum("modulith_backlog_oldest_age_seconds"), 600.0)
	assert.EqualValues(t, 1, p.sum("modulith_listener_instances"))
	assert.NotContains(t, p, secret)

	require.NoError(t, s.Stop(t.Context()))
	assert.EqualValues(t, -1, scrape().sum("modulith_backlog"))
}

func TestLagGoesByTheDatabasesClock(t *testing.T) {
	for _, ahead := range []string{"3 hours", "-3 hours"} {
		t.Run(ahead, func(t *testing.T) {
			_, scrape := busyShop(t, ahead)
			p := scrape()
			assert.Zero(t, p.sum("modulith_delivery_lag_seconds_bucket", `le="300"`))
			assert.EqualValues(t, 2, p.sum("modulith_delivery_lag_seconds_bucket", `le="3600"`), "both are ten minutes old")
		})
	}
}

func TestAFailingBacklogQueryCostsTheApplicationNoOtherMetric(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	t.Cleanup(func() { otel.SetMeterProvider(noop.NewMeterProvider()) })
	s := newShop(t, modulith.Config{PublishOnly: true})
	require.NoError(t, s.Start(t.Context()))
	s.publish(t.Context(), order{})
	s.exec(`DROP SCHEMA {schema} CASCADE`)

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected), "a periodic reader exports nothing after an error")
	assert.NotEmpty(t, collected.ScopeMetrics)
}

func TestTheRunbookNamesExactlyWhatTheExporterEmits(t *testing.T) {
	_, scrape := busyShop(t, "0")
	emitted := string(withGauges(t, scrape))
	runbook, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	require.Contains(t, string(runbook), "- alert:")

	for _, name := range regexp.MustCompile(`\b(modulith|messaging)_\w+(="\w+")?`).FindAllString(string(runbook), -1) {
		assert.True(t, regexp.MustCompile(`[\n{, ]`+name+`[{=,} ]`).MatchString(emitted), "the exporter emits no %s", name)
	}
	for _, match := range regexp.MustCompile(`# TYPE (m\w+)`).FindAllStringSubmatch(emitted, -1) {
		assert.True(t, strings.Contains(string(runbook), "`"+match[1]+"`"), "the runbook lacks %s", match[1])
	}
}
