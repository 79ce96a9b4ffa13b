package system

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// instance is one copy of a Go application, with a pool of its own.
type instance interface {
	install(context.Context) error
	// enqueue stores events for a backlog, in whichever way is quickest.
	enqueue(context.Context, []Order) error
	// place runs the business transaction: one insert and one event.
	place(context.Context, Order) error
	start(context.Context) error
	flush(context.Context) error
	// stop may come twice, and without a start.
	stop(context.Context) error
	close() error
}

// inProcess is the App of every Go system.
type inProcess struct {
	*tally
	instances []instance
	next      atomic.Int64 // the id of the next order
}

func openInProcess[I instance](ctx context.Context, s Setup, open func(context.Context, Setup, *tally) (I, error)) (*inProcess, error) {
	app := &inProcess{tally: newTally(s)}
	for range max(s.Instances, 1) {
		one, err := open(ctx, s, app.tally)
		if err != nil {
			return nil, errors.Join(err, app.Close())
		}
		app.instances = append(app.instances, one)
	}
	return app, nil
}

func (a *inProcess) Install(ctx context.Context) error { return a.instances[0].install(ctx) }

func (a *inProcess) Fill(ctx context.Context, b Backlog) error {
	return fill(ctx, b, a.instances[0].enqueue)
}

func fill(ctx context.Context, b Backlog, enqueue func(context.Context, []Order) error) error {
	const batch, writers = 1000, 3
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for first := 0; first < b.Stuck+b.Events; first += batch {
		group.Go(func() error { return enqueue(ctx, b.orders(first, batch)) })
	}
	return group.Wait()
}

func (a *inProcess) Publish(ctx context.Context, load Load) (int64, error) {
	first := a.next.Load()
	var group errgroup.Group
	began := time.Now()
	for range load.Publishers {
		group.Go(func() error {
			for due := began; a.next.Load() == first || time.Since(began) < load.Duration; due = due.Add(load.Interval) {
				time.Sleep(time.Until(due))
				id := a.next.Add(1) - 1
				if err := a.instances[int(id)%len(a.instances)].place(ctx, newOrder(id, load.Keys)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return a.next.Load() - first, err
}

func (a *inProcess) Start(ctx context.Context) error { return a.each(ctx, instance.start) }
func (a *inProcess) Flush(ctx context.Context) error { return a.each(ctx, instance.flush) }
func (a *inProcess) Stop(ctx context.Context) error  { return a.each(ctx, instance.stop) }

func (a *inProcess) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	return a.each(ctx, func(i instance, ctx context.Context) error { return errors.Join(i.stop(ctx), i.close()) })
}

func (a *inProcess) each(ctx context.Context, do func(instance, context.Context) error) error {
	errs := make([]error, len(a.instances))
	var all sync.WaitGroup
	for i, one := range a.instances {
		all.Go(func() { errs[i] = do(one, ctx) })
	}
	all.Wait()
	return errors.Join(errs...)
}
