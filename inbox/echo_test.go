package inbox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/modules"
)

func TestAnApplicationHearsItsOwnEventOnceOnASharedTopic(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	s := newShop(t, pgtest.DB(t), modulith.Config{
		Externalize: externalize.To(kafka.Publisher(kafka.Config{Brokers: b.Brokers, Timeout: patience}), externalize.Route[Invoice]{Topic: topic}),
	})
	c := inbox.New(s.module, topic, inbox.Event[Invoice]())
	s.start()
	require.NoError(t, s.publish(Invoice{1}))
	s.settled(1)
	produce(t, b, withID(2, "k"))

	run(t, c, subscriberOf(b, "shipping"))
	assert.Equal(t, []int64{1, 2}, ids(s.settled(2)))
	assert.EqualValues(t, 2, b.Fake().PartitionInfos(topic)[0].HighWatermark)
	assert.Empty(t, s.rejections())
}

func TestAnOwnEventComesBackThroughTheOutboxOnlyAsAnotherType(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.DB(t), modulith.Config{Externalize: debezium.Outbox(debezium.Config{}, externalize.Route[Invoice]{Topic: topic})})
	s.module.Declare(modules.Event[Annotated]("Annotated"))
	c := inbox.New(s.module, topic, inbox.Event[Invoice]("shipping.Invoice", "shipping.Annotated"))
	s.start()
	require.NoError(t, s.publish(Invoice{1}))
	require.NoError(t, s.publish(Annotated{ID: 2}))

	var records []struct{ ID, Type, Payload string }
	require.NoError(t, s.db.NewRaw(`SELECT id::text, type, convert_from(payload, 'UTF8') AS payload FROM `+s.schema+`.outbox`).Scan(t.Context(), &records))
	require.Len(t, records, 2)
	for _, r := range records {
		require.NoError(t, c.Handle(record(r.Payload, "id", r.ID, "event-name", r.Type)))
	}
	assert.ElementsMatch(t, []int64{1, 2}, ids(s.settled(2)))
}
