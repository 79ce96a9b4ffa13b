package console_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/console"
	"github.com/modulith/modulith/registry"
)

func discardRequest(id int64) *http.Request {
	return postRequest(fmt.Sprint("?action=discard&id=", id), url.Values{"reason": {"because"}})
}

func TestNothingIsServedToWhoMayNotRead(t *testing.T) {
	r := newRig(t)
	id := r.One("secret", dead)
	for _, mayRead := range []func(*http.Request) bool{nil, func(*http.Request) bool { return false }} {
		r.handler = console.New(r.DB, console.Config{Schema: r.Schema, MayRead: mayRead, MayAct: anyone})
		assert.NotContains(t, r.get(http.StatusForbidden, ""), "secret")
		r.get(http.StatusForbidden, "?asset=console.css")
		assert.Equal(t, http.StatusForbidden, r.send(discardRequest(id)).Code)
	}
	assert.Len(t, r.Owed(), 1)
}

func TestAReaderGetsNoButtonsAndCannotAct(t *testing.T) {
	r := newRig(t)
	id := r.One("a", dead)
	for _, mayAct := range []func(*http.Request) bool{nil, func(*http.Request) bool { return false }} {
		r.handler = console.New(r.DB, console.Config{Schema: r.Schema, MayRead: anyone, MayAct: mayAct})
		for _, link := range []string{"", "?view=publications&key=a", fmt.Sprint("?view=event&id=", id)} {
			assert.NotRegexp(t, "Resubmit|Discard\\b", r.get(ok, link))
		}
		assert.Equal(t, http.StatusForbidden, r.send(discardRequest(id)).Code)
	}
	assert.Len(t, r.Owed(), 1)
}

func TestAPostFromAnotherOriginIsRefused(t *testing.T) {
	r := newRig(t)
	id := r.One("a", dead)
	for _, header := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://localhost:81"}, {"Origin", "null"}} {
		request := discardRequest(id)
		request.Header.Set(header[0], header[1])
		assert.Equal(t, http.StatusForbidden, r.send(request).Code, header)
	}
	assert.Len(t, r.Owed(), 1)
}

func TestOnlyTheNamedHostsAreServed(t *testing.T) {
	r := newRig(t)
	served := func(host string) bool {
		request := httptest.NewRequest(http.MethodGet, "/?asset=icon.svg", nil)
		request.Host = host
		return r.send(request).Code == ok
	}
	for host, want := range map[string]bool{"localhost:8080": true, "127.0.0.1": true, "[::1]:80": true, "localhost.example.com": false, "ops.example.com": false, "": false} {
		assert.Equal(t, want, served(host), host)
	}
	r.handler = console.New(r.DB, console.Config{MayRead: anyone, Hosts: []string{" Ops.example.com:443", "https://admin.example.com/", "fd00::1", ""}})
	for host, want := range map[string]bool{"ops.EXAMPLE.com.": true, "admin.example.com": true, "[fd00::1]:8443": true, "localhost": false, "x.ops.example.com": false, "": false} {
		assert.Equal(t, want, served(host), host)
	}
}

func TestNoPageMayBeCachedOrFramedOrRunAScript(t *testing.T) {
	r := newRig(t)
	for _, link := range []string{"", "?view=nothing", "?asset=icon.svg"} {
		h := r.send(httptest.NewRequest(http.MethodGet, "http://localhost/"+link, nil)).Header()
		assert.Equal(t, "no-store", h.Get("Cache-Control"))
		assert.Regexp(t, `^default-src 'none'; .*frame-ancestors 'none'`, h.Get("Content-Security-Policy"))
		assert.NotRegexp(t, "script|unsafe", h.Get("Content-Security-Policy"))
	}
	r.get(http.StatusNotFound, "?asset=../templates/layout.html")
}

func TestServeLocalServesOnlyItsSecretAddressUntilItIsStopped(t *testing.T) {
	r := newRig(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	addresses, done := make(chan string, 1), make(chan error, 1)
	go func() {
		done <- console.ServeLocal(ctx, r.DB, console.Local{Schema: r.Schema, ReadOnly: true}, func(address string) { addresses <- address })
		close(addresses)
	}()
	address, err := url.Parse(<-addresses)
	require.NoError(t, err)
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/\w{26}/$`, address.String())
	fetch := func(method, path string) (int, string) {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+address.Host+path, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}

	status, page := fetch(http.MethodGet, address.Path)
	assert.Equal(t, ok, status)
	assert.Contains(t, page, "audit.record")
	for _, path := range []string{"/", address.Path[:20] + "/"} {
		status, page = fetch(http.MethodGet, path)
		assert.Equal(t, http.StatusForbidden, status)
		assert.NotContains(t, page, address.Path)
	}
	status, _ = fetch(http.MethodPost, fmt.Sprint(address.Path, "?action=resubmit&id=", r.One("a", dead)))
	assert.Equal(t, http.StatusForbidden, status)

	port, _ := strconv.Atoi(address.Port())
	assert.ErrorContains(t, console.ServeLocal(ctx, r.DB, console.Local{Schema: r.Schema, Port: port}, nil), "choose another port")
	assert.ErrorIs(t, console.ServeLocal(ctx, r.DB, console.Local{Schema: r.Schema + "x"}, nil), registry.ErrSchemaTooOld)
	stop()
	assert.NoError(t, <-done)
}
