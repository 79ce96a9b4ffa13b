package wiring

import "context"

// observe runs a call that publishes events, in view of the telemetry if anybody is looking.
func (a *App) observe(ctx context.Context, events []any, publish func(context.Context) error) error {
	if a == nil || len(events) == 0 || !a.Telemetry.Active(ctx) {
		return publish(ctx)
	}
	plan, names := a.plan.Load(), map[string]int{}
	if plan == nil {
		return publish(ctx)
	}
	for _, value := range events {
		if event, err := plan.Catalog.Of(value); err == nil { // publish reports the others
			names[event.Name]++
		}
	}
	return a.Telemetry.Publish(ctx, names, publish)
}
