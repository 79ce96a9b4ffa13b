package modulith

import (
	"context"
	"log/slog"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/modulith/modulith/internal/cronspec"
	"github.com/modulith/modulith/registry"
)

// jobTimeout ends a run whose connection has gone silent. The next run goes on where it left off.
const jobTimeout = 10 * time.Minute

// jobs are the bus's cron jobs. Each is safe when every instance runs it.
type jobs struct {
	cron   *cron.Cron
	logger *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
}

func (b *Bus) startJobs() *jobs {
	// Recover goes inside SkipIfStillRunning, or one panic would stop the job for good.
	panics := cron.PrintfLogger(slog.NewLogLogger(b.config.Logger.Handler(), slog.LevelError))
	j := &jobs{logger: b.config.Logger, cron: cron.New(cron.WithChain(cron.SkipIfStillRunning(cron.DiscardLogger), cron.Recover(panics)))}
	j.ctx, j.cancel = context.WithCancel(context.Background())

	resubmit, _ := cronspec.Parse(b.config.Resubmit.Schedule) // Start has checked it
	j.add("resubmission", resubmit, func(ctx context.Context) error {
		n, err := b.registry.Resubmit(ctx, registry.Filter{OlderThan: b.config.Resubmit.OlderThan})
		if n > 0 {
			b.app.Dispatcher().Sweep()
		}
		return err
	})
	if b.config.Retention != Forever {
		j.add("retention", cron.Every(min(time.Minute, b.config.Retention)), func(ctx context.Context) error {
			_, err := b.archive.Expire(ctx, b.config.Retention)
			return err
		})
	}
	j.add("tidying", cron.Every(time.Minute), b.app.Store.Tidy)
	for _, task := range b.app.Tasks().EveryMinute {
		j.add(task.Name, cron.Every(time.Minute), task.Run)
	}
	j.cron.Start()
	return j
}

func (j *jobs) add(name string, schedule cron.Schedule, run func(context.Context) error) {
	j.cron.Schedule(schedule, cron.FuncJob(func() {
		ctx, cancel := context.WithTimeout(j.ctx, jobTimeout)
		defer cancel()
		if err := run(ctx); err != nil && j.ctx.Err() == nil {
			j.logger.Warn("modulith: a job failed, and will run again", "job", name, "error", err)
		}
	}))
}

// stop cancels the jobs, if there are any, and returns a function that waits for them.
func (j *jobs) stop() (wait func()) {
	if j == nil {
		return func() {}
	}
	j.cancel()
	ended := j.cron.Stop()
	return func() { <-ended.Done() }
}
