//go:build interop

package interop

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"go.opentelemetry.io/otel/propagation"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

// tenant is a propagator of an application's own, and its context key.
type tenant struct{}

func (tenant) Fields() []string { return []string{"tenant"} }

func (tenant) Inject(ctx context.Context, carrier propagation.TextMapCarrier) {
	if name, _ := ctx.Value(tenant{}).(string); name != "" {
		carrier.Set("tenant", name)
	}
}

func (tenant) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	return context.WithValue(ctx, tenant{}, carrier.Get("tenant"))
}

// testInbox takes a sender's topic into two instances of another application, past repeats and a record that can't be read.
func testInbox(t *testing.T, c *cluster, sender *shop, topic string, config kafka.Config) {
	ctx := context.WithValue(t.Context(), tenant{}, "a&b")
	sender.publishIn(ctx, steps(20, 0, 5)...)
	for _, r := range c.read(t, topic, 100)[:5] {
		args := []string{"-P", "-t", topic, "-p", fmt.Sprint(r.Partition), "-k", string(r.Key)}
		c.kcat(t, string(r.Value), append(args, "-H", externalize.HeaderID+"="+r.Headers[externalize.HeaderID])...)
		c.kcat(t, "not JSON", args...)
	}
	sender.publishIn(ctx, steps(20, 5, 10)...)

	applied, schema := newEffects(t, sender.db, topic), topic+"_receiver"
	var receiver *shop
	for range 2 {
		receiver = newShop(t, sender.db, modulith.Config{Schema: schema, Propagator: tenant{}},
			listener.OnTx("apply", func(ctx context.Context, tx bun.IDB, step Step) error {
				assert.Equal(t, "a&b", ctx.Value(tenant{}))
				return applied.note(ctx, tx, step)
			}))
		consumer, subscriber := inbox.New(receiver.module, topic, inbox.Event[Step]()), kafka.Subscriber(config, topic)
		receiver.start()
		ended := make(chan error, 1)
		go func() { ended <- consumer.Run(t.Context(), subscriber) }()
		t.Cleanup(func() {
			assert.NoError(t, <-ended)
			assert.NoError(t, subscriber.Close())
		})
	}
	// The repeats lie before the later steps of their keys, so they have been read by then.
	applied.await(steps(20, 0, 10))
	receiver.awaitIncomplete(0, registry.Filter{})
	require.Equal(t, 200, must(receiver.Archive().Count(ctx, registry.Filter{}))(t))
	require.Equal(t, 5, must(inbox.NewRejected(sender.db, schema).Count(ctx, inbox.Filter{}))(t))
}
