package inbox_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestCopiesOfARecordThatArriveAtOnceArePublishedOnce(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s, c := consuming(t, db)
		id := uuid.New()
		var copies sync.WaitGroup
		for range 8 {
			copies.Go(func() {
				assert.NoError(t, c.Handle(record(invoice(1), "id", id.String(), "event-name", issued, "partition_key", "k")))
			})
		}
		copies.Wait()
		heard := s.settled(1)
		require.Len(t, heard, 1)
		assert.Equal(t, id, heard[0].EventID)
		assert.Equal(t, "k", heard[0].Key)
	})
}

func TestOnlyThePropagatorsHeadersBecomeMetadata(t *testing.T) {
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	s := newShop(t, pgtest.DB(t), modulith.Config{Propagator: propagation.TraceContext{}})
	c := inbox.New(s.module, topic, inbox.Event[Invoice]())
	s.start()
	require.NoError(t, c.Handle(record(invoice(1), "id", "1", "traceparent", trace, "other", "x")))
	require.NoError(t, c.Handle(record(invoice(2), "id", "2", "traceparent", "", debezium.HeaderMore, "other=x&traceparent="+trace)))
	for _, d := range s.settled(2) {
		assert.Equal(t, map[string]string{"traceparent": trace}, d.Metadata)
	}
}

func TestAKeyOfAnyBytesIsKept(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		const key = "\x00k\xff\\\""
		s, c := consuming(t, db)
		require.NoError(t, c.Handle(record(invoice(1), "id", "1", "partition_key", key)))
		assert.Equal(t, key, s.settled(1)[0].Key)
	})
}

func TestAKeyThatCannotBeStoredStillOrders(t *testing.T) {
	s, c := consuming(t, pgtest.DB(t))
	key := strings.Repeat("\x00\xff", 5000)
	require.NoError(t, c.Handle(record(invoice(1), "id", "1", "partition_key", key)))
	require.NoError(t, c.Handle(record(invoice(2), "id", "2", "partition_key", key)))
	heard := s.settled(2)
	assert.NotEmpty(t, heard[0].Key)
	assert.Equal(t, heard[0].Key, heard[1].Key)
}

func TestUnreadableRecordsAreKeptOnceWithTheirReason(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s, c := consuming(t, db, inbox.Ignore("billing.Noise"))
		cases := []struct {
			reason, payload string
			headers         []string
		}{
			{"not valid JSON", "secret\x00\xff", []string{"id", "1", "partition_key", "k\x00", "odd", "\xff\x00&="}},
			{"not valid JSON", "", []string{"id", "2"}},
			{"as after a rename", `{"number":1}`, []string{"id", "3"}},
			{"version is newer", invoice(4), []string{"id", "4", "event-version", "2"}},
			{"whole number", invoice(5), []string{"id", "5", "event-version", "two"}},
			{`does not take event "shipping.Invoice"`, invoice(6), []string{"id", "6", "event-name", "shipping.Invoice"}},
		}
		for range 2 {
			for _, bad := range cases {
				require.NoError(t, c.Handle(record(bad.payload, bad.headers...)))
			}
		}
		require.NoError(t, c.Handle(record("noise", "id", "7", "event-name", "billing.Noise")))
		require.NoError(t, c.Handle(record(invoice(8), "id", "8")))
		require.NoError(t, c.Handle(record("a damaged copy of a record that was taken", "id", "8")))

		assert.Equal(t, []int64{8}, ids(s.settled(1)))
		kept := s.rejections()
		require.Len(t, kept, len(cases))
		for i, bad := range cases {
			assert.Contains(t, kept[i].Reason, bad.reason)
			assert.NotContains(t, kept[i].Reason, "secret")
			assert.Equal(t, bad.payload, string(kept[i].Payload))
		}
		assert.Equal(t, "k\x00", kept[0].Key)
		assert.Equal(t, map[string]string{"id": "1", "odd": "\xff\x00&="}, kept[0].Headers)
		assert.Equal(t, "shipping.invoices", kept[0].Consumer)
	})
}

func TestAfterAFixRetryTakesWhatItCanRead(t *testing.T) {
	type invoiceV1 struct{ Number int64 }
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		old, c := consuming(t, db)
		require.NoError(t, c.Handle(record(`{"Number":1}`, "id", "1", "partition_key", "k")))
		require.NoError(t, c.Handle(record(invoice(2), "id", "2", "event-version", "2", "partition_key", "k")))
		require.NoError(t, c.Handle(record(invoice(3), "event-version", "2", "partition_key", "k")))
		require.NoError(t, c.Handle(record(invoice(4), "id", "4", "event-version", "3")))
		assert.Contains(t, old.rejections()[2].Reason, "has no id")
		require.NoError(t, old.Stop(t.Context()))

		s := newShop(t, db, modulith.Config{Schema: old.schema}, modules.Version(2),
			modules.Upcast(1, func(v invoiceV1) Invoice { return Invoice{v.Number} }))
		c = inbox.New(s.module, topic, inbox.Event[Invoice](issued))
		s.start()
		mended, err := c.Retry(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 3, mended)
		require.NoError(t, c.Handle(record(`{"Number":1}`, "id", "1")))

		assert.Equal(t, []int64{1, 2, 3}, ids(s.settled(3)))
		left := s.rejections()
		require.Len(t, left, 1)
		assert.Contains(t, left[0].Reason, "this build knows version 2")
	})
}

func TestRejectionsArePagedDismissedAndErased(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s, c := consuming(t, db)
		for _, key := range []string{"a", "b", "c", "d"} {
			require.NoError(t, c.Handle(record("?", "id", key, "partition_key", key)))
		}
		ctx, all := t.Context(), s.rejections()
		page, err := s.rejected.List(ctx, inbox.Filter{After: all[0].ID}, 2)
		require.NoError(t, err)
		assert.Equal(t, all[1:3], page)

		_, err = s.rejected.Dismiss(ctx, inbox.Filter{})
		require.ErrorIs(t, err, registry.ErrEmptyFilter)
		expect := func(want int, do func(context.Context, inbox.Filter) (int, error), f inbox.Filter) {
			n, err := do(ctx, f)
			require.NoError(t, err)
			assert.Equal(t, want, n)
		}
		expect(1, s.rejected.Dismiss, inbox.Filter{IDs: []int64{all[0].ID}})
		erased, err := s.Registry().Erase(ctx, registry.Subject{Key: "b"})
		require.NoError(t, err)
		assert.Equal(t, 1, erased.InboxRejected)
		expect(0, s.rejected.Dismiss, inbox.Filter{Consumer: "shipping.other"})
		expect(0, s.rejected.Dismiss, inbox.Filter{Consumer: "shipping.invoices", IDs: []int64{}})
		expect(2, s.rejected.Count, inbox.Filter{})
		expect(2, s.rejected.Dismiss, inbox.Filter{Consumer: " Shipping.Invoices "})
		assert.Empty(t, s.rejections())
	})
}
