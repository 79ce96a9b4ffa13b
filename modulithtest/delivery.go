package modulithtest

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// Delivery returns a context in which [listener.Delivery] gives info, for
// calling a handler directly. It needs no database. A zero EventID,
// PublicationID, Version, Attempt or PublishedAt gets a first delivery's value.
func Delivery(ctx context.Context, info listener.Info) context.Context {
	return wiring.WithDeliveries(ctx, deliveries(info), false)
}

// Deliveries is like [Delivery], for a batch handler and [listener.Deliveries].
func Deliveries(ctx context.Context, infos ...listener.Info) context.Context {
	return wiring.WithDeliveries(ctx, deliveries(infos...), true)
}

func deliveries(infos ...listener.Info) []wiring.Delivery {
	all := make([]wiring.Delivery, len(infos))
	for i, info := range infos {
		info.EventID = cmp.Or(info.EventID, uuid.Must(uuid.NewV7()))
		info.PublicationID = cmp.Or(info.PublicationID, int64(i+1))
		info.Version, info.Attempt = cmp.Or(info.Version, 1), cmp.Or(info.Attempt, 1)
		info.PublishedAt = cmp.Or(info.PublishedAt, time.Now())
		all[i].Info = wiring.Info(info)
	}
	return all
}
