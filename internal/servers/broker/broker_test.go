package broker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestRecordsOutliveAnOutageAndAGuest(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s, err := Start(ctx, Options{Private: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Stop()) })
	require.NoError(t, s.CreateTopic(ctx, "invoices", 1))
	require.NoError(t, s.withClient(nil, func(client *kgo.Client) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: "invoices", Value: []byte("kept")}).FirstErr()
	}))
	t.Setenv("KAFKA_BROKERS", " "+s.Brokers[0]+", ")

	require.NoError(t, s.Down())
	_, err = Start(ctx, Options{})
	require.ErrorContains(t, err, "connect to KAFKA_BROKERS")
	require.NoError(t, s.Up())

	guest, err := Start(ctx, Options{})
	require.NoError(t, err)
	require.NoError(t, guest.CreateTopic(ctx, "invoices", 1))
	require.ErrorIs(t, guest.Down(), ErrNotPrivate)
	require.NoError(t, guest.Stop())
	records, err := guest.Read(ctx, "invoices", 1)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(records[0].Value))
}
