package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const theRecord = `topic=invoices key=1 value={"invoiceId":1,"sku":"GADGET-7","amountCents":4500}`

func TestTheStoryPassesOnServersOfItsOwn(t *testing.T) {
	t.Setenv("DATABASE_URL", "")
	t.Setenv("KAFKA_BROKERS", "")
	var out strings.Builder

	require.NoError(t, run(t.Context(), narrator{out: &out}, tell), out.String())

	for _, line := range []string{theRecord, "2 archive rows", "1 incomplete", "0 incomplete", "All 20 are read back", "All 5 steps passed"} {
		assert.Contains(t, out.String(), line)
	}
}

func TestTheStoryPassesBesideTheUsersTablesAndRecords(t *testing.T) {
	db, theirs := pgtest.DB(t), pgtest.Schema(t)
	_, err := db.ExecContext(t.Context(), "CREATE SCHEMA "+theirs+"; CREATE TABLE "+theirs+".invoices AS SELECT 7 AS id")
	require.NoError(t, err)
	t.Setenv("DATABASE_URL", pgtest.URL(t))
	t.Setenv("PGOPTIONS", "-c search_path="+theirs)
	t.Setenv("KAFKA_BROKERS", brokerWithAnOldInvoice(t))
	var out strings.Builder
	var schemas []string

	err = run(t.Context(), narrator{out: &out}, func(ctx context.Context, s *stage) error {
		schemas = schemasOf(t, s)
		return tell(ctx, s)
	})

	require.NoError(t, err, out.String())
	assert.Contains(t, out.String(), theRecord)
	assertDropped(t, schemas)
	var ids []int
	require.NoError(t, db.NewRaw("SELECT id FROM "+theirs+".invoices").Scan(t.Context(), &ids))
	assert.Equal(t, []int{7}, ids)
}

func TestAFailedCheckEndsTheStoryWithAnError(t *testing.T) {
	useSharedServers(t)
	var out strings.Builder

	err := run(t.Context(), narrator{out: &out}, func(ctx context.Context, s *stage) error {
		_, err := s.db.ExecContext(ctx, "UPDATE invoice_counter SET last = 41")
		require.NoError(t, err)
		return tell(ctx, s)
	})

	require.ErrorContains(t, err, "step 2 failed: the record: got topic=invoices key=42 ")
	assert.NotContains(t, out.String(), "passed")
}

func TestAnInterruptionLeavesNoSchema(t *testing.T) {
	useSharedServers(t)
	errInterrupted := errors.New("interrupted")
	ctx, interrupt := context.WithCancelCause(t.Context())
	defer interrupt(nil)
	out := watcher(func(line string) {
		if strings.Contains(line, "2. With the registry") {
			interrupt(errInterrupted)
		}
	})
	var schemas []string

	err := run(ctx, narrator{out: out}, func(ctx context.Context, s *stage) error {
		schemas = schemasOf(t, s)
		return tell(ctx, s)
	})

	require.EqualError(t, err, "interrupted")
	assertDropped(t, schemas)
}

func TestServingShowsBlockedKeysUntilItIsInterrupted(t *testing.T) {
	useSharedServers(t)
	ctx, interrupt := context.WithCancel(t.Context())
	addresses := make(chan string, 1)
	out := watcher(func(line string) {
		if strings.Contains(line, "http://") {
			addresses <- strings.TrimSpace(line)
		}
	})
	var served errgroup.Group
	served.Go(func() error {
		defer close(addresses)
		return run(ctx, narrator{out: out}, serve)
	})
	defer func() {
		interrupt()
		assert.NoError(t, served.Wait())
	}()

	address := <-addresses
	require.Regexp(t, `^http://127\.0\.0\.1:`, address)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		response, err := http.Get(address + "?view=blocked")
		require.NoError(c, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Contains(c, string(page), "550 5.1.1: no such mailbox")
	}, time.Minute, 50*time.Millisecond)
}

// watcher is a writer that hands on what is printed.
type watcher func(string)

func (w watcher) Write(p []byte) (int, error) {
	w(string(p))
	return len(p), nil
}

func useSharedServers(t *testing.T) {
	t.Setenv("DATABASE_URL", pgtest.URL(t))
	t.Setenv("KAFKA_BROKERS", "")
}

func schemasOf(t *testing.T, s *stage) []string {
	var shopSchema string
	require.NoError(t, s.db.NewRaw("SELECT current_schema()").Scan(t.Context(), &shopSchema))
	return []string{shopSchema, s.busSchema}
}

func assertDropped(t *testing.T, schemas []string) {
	require.NotEmpty(t, schemas)
	for _, schema := range schemas {
		exists, err := pgtest.DB(t).NewSelect().Table("pg_namespace").Where("nspname = ?", schema).Exists(t.Context())
		require.NoError(t, err)
		assert.False(t, exists, "schema %s is left", schema)
	}
}

// brokerWithAnOldInvoice returns the address of a broker whose topic already has the key 1.
func brokerWithAnOldInvoice(t *testing.T) string {
	server, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	require.NoError(t, server.CreateTopic(t.Context(), topic, 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(server.Brokers...))
	require.NoError(t, err)
	defer client.Close()
	old := &kgo.Record{Topic: topic, Key: []byte("1"), Value: []byte(`{"invoiceId":1,"sku":"OLD"}`)}
	require.NoError(t, client.ProduceSync(t.Context(), old).FirstErr())
	return strings.Join(server.Brokers, ",")
}
