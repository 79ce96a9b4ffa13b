package system

import (
	"context"
	"errors"

	"github.com/uptrace/bun"
)

// NewBare returns the library's business transaction with no event.
func NewBare() System {
	return System{
		Name: Bare,
		Open: func(ctx context.Context, s Setup) (App, error) {
			return openInProcess(ctx, s, func(ctx context.Context, s Setup, t *tally) (*bare, error) {
				db, err := openBun(ctx, s)
				return &bare{db: db, tally: t}, err
			})
		},
		Incomplete: `SELECT false`,
		Completed:  `SELECT count(*) FROM orders`,
	}
}

type bare struct {
	db    *bun.DB
	tally *tally
}

func (b *bare) place(ctx context.Context, order Order) error {
	defer b.tally.add(0, order)
	return b.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error { return storeOrder(ctx, tx, order) })
}

// storeOrder sends the prepared statement that the peers send, not one that bun builds.
func storeOrder(ctx context.Context, tx bun.Tx, order Order) error {
	_, err := tx.Tx.ExecContext(ctx, insertOrder, order.ID, order.Customer, order.AmountCents)
	return err
}

func (*bare) enqueue(context.Context, []Order) error { return errors.ErrUnsupported }
func (*bare) install(context.Context) error          { return nil }
func (*bare) start(context.Context) error            { return nil }
func (*bare) flush(context.Context) error            { return nil }
func (*bare) stop(context.Context) error             { return nil }
func (b *bare) close() error                         { return b.db.Close() }
