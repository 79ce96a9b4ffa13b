package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

const (
	resubmit = "resubmit"
	discard  = "discard"

	resubmitLeaves = "Resubmission leaves alone what is already due or running, what its handler asked to delay, and what is dead unless the filter names that state."
)

var errUnconfirmed = errors.New("nothing has changed yet; check the count, and confirm")

// A confirmation is what an action would do.
type confirmation struct {
	Action string
	Count  int
	Sample []registry.Publication
	AsOf   string // posted back, so that the action spares what was published after the count
	Note   string
}

// target returns the action that a page is about, and its filter as it reads at an instant.
func (p *page) target(asOf time.Time) (action string, filter registry.Filter, err error) {
	if action = p.Query.Get("action"); action != resubmit && action != discard {
		return "", filter, errNoPage
	}
	if err := p.checkNames(); err != nil {
		return "", filter, err
	}
	if filter, err = p.filter(); err != nil {
		return "", filter, err
	}
	if search.Filter(filter).Empty() {
		return "", filter, registry.ErrEmptyFilter
	}
	if latest := asOf.Add(-filter.OlderThan); filter.IDs == nil && (filter.Before.IsZero() || latest.Before(filter.Before)) {
		filter.Before, filter.OlderThan = latest, 0
	}
	return action, filter, nil
}

func (c *console) confirm(ctx context.Context, p *page) error {
	action, filter, err := p.target(p.Now)
	if err != nil {
		return err
	}
	ask := confirmation{Action: action, AsOf: p.Now.Format(time.RFC3339Nano)}
	if action == resubmit {
		ask.Note = resubmitLeaves
		ask.Count, err = c.registry.Resubmit(ctx, filter, registry.DryRun())
	} else if ask.Count, err = c.registry.Count(ctx, filter); err == nil && ask.Count > 0 {
		ask.Sample, _, err = c.registry.List(ctx, filter, registry.Page{Limit: 5, Patience: patience / 2})
	}
	if err != nil {
		return err
	}
	p.Title, p.Data = strings.ToUpper(action[:1])+action[1:]+" "+spell.Count(ask.Count, "publication")+"?", ask
	return nil
}

// act resubmits or discards. The filter is in the address, and the reason in the body.
func (c *console) act(r *http.Request, p *page) error {
	ctx := r.Context()
	if err := r.ParseForm(); err != nil {
		return fmt.Errorf("%w: the form can't be read: %w", registry.ErrBadFilter, err)
	}
	asOf, uncounted := time.Parse(time.RFC3339Nano, r.PostForm.Get("as_of"))
	action, filter, err := p.target(asOf)
	if err != nil {
		return err
	}
	if len(filter.IDs) != 1 && (uncounted != nil || asOf.IsZero()) {
		return errors.Join(errUnconfirmed, c.open(ctx, p, "confirm"))
	}
	var n int
	if action == resubmit {
		n, err = c.registry.Resubmit(ctx, filter)
	} else {
		n, err = c.registry.Discard(ctx, filter, r.PostForm.Get("reason"), registry.By(c.actor(r)))
	}
	if errors.Is(err, registry.ErrNoReason) {
		return errors.Join(err, c.open(ctx, p, "confirm"))
	} else if err != nil {
		return fmt.Errorf("stopped after %s: %w", spell.Count(n, "publication"), err)
	}
	// Only a query is taken from the way back, so it can't lead to another site.
	back, _ := url.ParseQuery(strings.TrimPrefix(p.Query.Get("back"), "?"))
	p.redirect = address(back, "done", action, "count", n)
	return nil
}

// Back returns the page that an action came from.
func (p *page) Back() string { return "?" + strings.TrimPrefix(p.Query.Get("back"), "?") }

// outcomeNotice says what the action did that led to a page.
func outcomeNotice(query url.Values) string {
	n, err := strconv.Atoi(query.Get("count"))
	switch done := query.Get("done"); {
	case err != nil:
	case done == resubmit && n == 0:
		return "Nothing was resubmitted. " + resubmitLeaves
	case done == resubmit:
		return "Resubmitted " + spell.Count(n, "publication") + ". Refresh in a moment to see the outcome."
	case done == discard:
		return "Discarded " + spell.Count(n, "publication") + "."
	}
	return ""
}
