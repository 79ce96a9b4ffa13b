package console

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/registry"
)

// rejectedRows is small because each record is on the page with its payload.
const rejectedRows = 20

func (c *console) rejected(ctx context.Context, p *page) error {
	after, err := strconv.ParseInt(cmp.Or(p.Query.Get("after"), "0"), 10, 64)
	if err != nil {
		return fmt.Errorf("%w: %.40q is no place in this list", registry.ErrBadFilter, p.Query.Get("after"))
	}
	filter := inbox.Filter{Consumer: p.value("consumer"), After: after}
	var l list[inbox.Rejection]
	if l.Rows, err = c.rejections.List(ctx, filter, rejectedRows); err != nil {
		return err
	}
	if len(l.Rows) > 0 {
		filter.After = l.Rows[len(l.Rows)-1].ID
		more, err := c.rejections.List(ctx, filter, 1)
		if err != nil {
			return err
		}
		if len(more) > 0 {
			l.Next = strconv.FormatInt(filter.After, 10)
		}
	}
	p.Data = l
	return nil
}
