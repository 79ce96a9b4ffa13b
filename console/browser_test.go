//go:build interop

package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

const longest = 2 * time.Minute // that a test waits for anything

func TestInChromium(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("chromium")
	require.NoError(t, err, "this test needs Chromium")
	// As root, and only then, chromedp adds --no-sandbox.
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WSURLReadTimeout(longest),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WindowSize(1280, 900))...)
	defer stop()
	ctx, stop = chromedp.NewContext(ctx)
	defer stop()
	require.NoError(t, chromedp.Do(ctx))

	run := func(name string, test func(*testing.T, *browser)) {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithTimeout(ctx, longest)
			defer stop()
			b := &browser{rig: rigOn(t, tables.New(t, postgres.Pgx)), ctx: ctx}
			mux := http.NewServeMux()
			mux.Handle("/ops/events/", b.handler)
			mux.Handle("/stripped", http.StripPrefix("/stripped", b.handler))
			server := httptest.NewServer(mux)
			defer server.Close()
			b.origin = server.URL
			test(t, b)
		})
	}
	run("an operator finds the stuck event, reads its error and frees its key", freeAKey)
	run("stored text stays text, and fits a phone", showHostileText)
}

type browser struct {
	*rig
	ctx    context.Context
	origin string
}

// load does steps that end in a new page, and waits for it.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	require.NoError(b.t, err)
	require.EqualValues(b.t, http.StatusOK, response.Status, response.URL)
}

func (b *browser) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	require.NoError(b.t, err)
	return result
}

func (b *browser) read(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("document.querySelector(%q).textContent", selector))
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

type shipped struct {
	Order string `event:"key"`
	Step  int
}

func freeAKey(t *testing.T, b *browser) {
	delivered := make(chan int, 1)
	bus := modulith.New(b.DB, modulith.Config{Schema: b.Schema, Lease: pgtest.Lease})
	m := bus.Module("shipping")
	m.Declare(modules.Event[shipped]("Shipped"))
	m.Listen(listener.On("track", func(ctx context.Context, e shipped) error {
		if e.Step == 1 {
			return listener.Permanent(fmt.Errorf("attempt %d: no such parcel", listener.Delivery(ctx).Attempt))
		}
		delivered <- e.Step
		return nil
	}))
	require.NoError(t, bus.Start(b.ctx))
	defer func() { assert.NoError(t, bus.Stop(b.ctx)) }()
	require.NoError(t, b.DB.RunInTx(b.ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return m.Publish(ctx, tx, shipped{"order-7", 1}, shipped{"order-7", 2})
	}))
	waitUntilDead := func() {
		require.Eventually(t, func() bool {
			n, err := bus.Registry().Count(b.ctx, registry.Filter{States: []registry.State{registry.Dead}})
			return err == nil && n == 1
		}, longest, 10*time.Millisecond)
	}
	waitUntilDead()

	b.load(chromedp.Navigate(b.origin + "/stripped"))
	assert.Equal(t, "grid", b.eval(`getComputedStyle(document.querySelector("main")).display`), "the style sheet applies")
	assert.Equal(t, "attempt 1: no such parcel", b.read(".error"))
	b.load(click("td button"))
	assert.Contains(t, b.read(".notice"), "Resubmitted 1 publication.")
	assert.Equal(t, "/stripped", b.eval("location.pathname"))
	waitUntilDead()

	b.load(chromedp.Navigate(b.origin + "/ops/events/"))
	b.load(click(`td a[href*="view=event"]`))
	assert.Equal(t, "attempt 2: no such parcel", b.read("pre.error"))
	b.load(click("a.risky"))
	assert.Equal(t, "false", b.eval(`document.querySelector("form").checkValidity()`), "a reason is required")
	assert.Empty(t, delivered)
	b.load(chromedp.SendKeys(chromedp.CSS("[name=reason]"), "never sent"), click("button.danger"))
	assert.Regexp(t, `(?s)Discarded 1 publication.*: never sent`, b.read("main"))
	select {
	case step := <-delivered:
		assert.Equal(t, 2, step)
	case <-b.ctx.Done():
		t.Fatal("the event behind the discarded one was not delivered")
	}
}

func showHostileText(t *testing.T, b *browser) {
	const markup = `"></pre><img id=planted src=x><script>document.title="planted"</script>`
	b.Listener(store.Subscription{Name: markup + "." + markup, Events: []string{markup}})
	id := b.Publish(store.Entry{Event: markup, Key: markup + "\x00\xff\n", Payload: []byte(markup + "\x1b[2J\u202e"), Metadata: "<img+id%3Dplanted>=<img+id%3Dplanted>"})[0]
	b.One("another key", "")
	b.Exec(`UPDATE {schema}.publication SET state = 'dead', hold = 'error', last_error = $1 WHERE id = $2`, markup+"\r\a", id)
	require.NoError(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(360, 740)))

	for _, link := range []string{"", "?view=modules", "?view=confirm&action=discard&state=dead", fmt.Sprint("?view=event&id=", id)} {
		b.load(chromedp.Navigate(b.origin + "/ops/events/" + link))
		assert.Equal(t, "0", b.eval(`document.querySelectorAll("#planted, script").length`), link)
		assert.Equal(t, "0", b.eval(`document.documentElement.scrollWidth - document.documentElement.clientWidth`), "%s scrolls sideways", link)
	}
	assert.Equal(t, markup+`\x1b[2J\u202e`, b.read(".payload"))
	assert.Equal(t, markup+`\r\a`, b.read("pre.error"))

	b.load(click("dd a"))
	b.load(click(".filter button"))
	assert.Equal(t, "1", b.eval(`document.querySelectorAll("tbody tr").length`), "the key survives the filter form")
}
