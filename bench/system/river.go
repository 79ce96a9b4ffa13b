package system

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/twmb/franz-go/pkg/kgo"
)

// NewRiver returns River, with one job for each listener and event.
func NewRiver() System {
	return System{
		Name:       River,
		Open:       func(ctx context.Context, s Setup) (App, error) { return openInProcess(ctx, s, openRiver) },
		Incomplete: `SELECT EXISTS (SELECT FROM river_job WHERE state IN ('available', 'running', 'retryable', 'scheduled'))`,
		Completed:  `SELECT count(*) FROM river_job WHERE state = 'completed'`,
	}
}

type riverArgs struct {
	Order
	Listener int `json:"listener,omitempty"`
}

func (riverArgs) Kind() string { return "order" }

type riverInstance struct {
	setup    Setup
	tally    *tally
	pool     *pgxpool.Pool
	producer *kgo.Client
	client   *river.Client[pgx.Tx]
}

func openRiver(ctx context.Context, s Setup, t *tally) (_ *riverInstance, err error) {
	r := &riverInstance{setup: s, tally: t}
	if r.producer, err = openProducer(s); err != nil {
		return nil, err
	}
	if r.pool, err = openPool(ctx, s); err != nil {
		return nil, err
	}
	config := riverConfig(s)
	river.AddWorker(config.Workers, river.WorkFunc(r.work))
	r.client, err = river.NewClient(riverpgxv5.New(r.pool), config)
	return r, err
}

// riverConfig holds the tuning, which README.md explains.
func riverConfig(s Setup) *river.Config {
	workers, cooldown := 2000, 2*time.Millisecond
	switch {
	case s.Work == InsertTx:
		workers = 200
	case s.Pace == Flow && s.Workers == 0:
		cooldown = 20 * time.Millisecond
	}
	return &river.Config{
		FetchCooldown:     cooldown,
		FetchPollInterval: cooldown,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: cmp.Or(s.Workers, workers)}},
		Workers:           river.NewWorkers(),
		JobTimeout:        -1,
		Logger:            errorLog(),
	}
}

func (r *riverInstance) work(ctx context.Context, job *river.Job[riverArgs]) (err error) {
	order := job.Args.Order
	switch r.setup.Work {
	case Sleep:
		time.Sleep(Nap)
	case InsertTx:
		err = pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, insertEntry, order.ID, order.AmountCents); err != nil {
				return err
			}
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	case Kafka:
		var value []byte
		if value, err = json.Marshal(order); err == nil {
			err = r.producer.ProduceSync(ctx, &kgo.Record{Key: []byte(order.Customer), Value: value}).FirstErr()
		}
	default:
	}
	if err == nil {
		r.tally.add(job.Args.Listener, order)
	}
	return err
}

func (r *riverInstance) install(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(r.pool), &rivermigrate.Config{Logger: errorLog()})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	_, err = r.pool.Exec(ctx, `DROP INDEX river_job_args_index, river_job_metadata_index`)
	return err
}

func (r *riverInstance) jobs(orders ...Order) []river.InsertManyParams {
	var jobs []river.InsertManyParams
	for _, order := range orders {
		for listener := range max(r.setup.Listeners, 1) {
			jobs = append(jobs, river.InsertManyParams{Args: riverArgs{Order: order, Listener: listener}})
		}
	}
	return jobs
}

func (r *riverInstance) enqueue(ctx context.Context, orders []Order) error {
	_, err := r.client.InsertManyFast(ctx, r.jobs(orders...))
	return err
}

func (r *riverInstance) place(ctx context.Context, order Order) error {
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, insertOrder, order.ID, order.Customer, order.AmountCents); err != nil {
			return err
		}
		_, err := r.client.InsertManyTx(ctx, tx, r.jobs(order))
		return err
	})
}

func (r *riverInstance) start(ctx context.Context) error {
	return r.client.Start(context.WithoutCancel(ctx))
}

// flush stops the client: otherwise its completer holds the last few jobs for
// up to 250 ms, which would weigh on a run of seconds.
func (r *riverInstance) flush(ctx context.Context) error { return r.stop(ctx) }

func (r *riverInstance) stop(ctx context.Context) error { return r.client.Stop(ctx) }

func (r *riverInstance) close() error { return closeClients(r.pool, r.producer) }
