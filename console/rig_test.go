package console_test

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/console"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	dead   = `state = 'dead', hold = 'error', attempts = 4, last_error = 'the ledger is closed', first_failed_at = now(), last_failed_at = now()`
	failed = `state = 'failed', hold = 'error', attempts = 4, last_error = 'the mail server is down'`
)

func anyone(*http.Request) bool { return true }

// A rig is a console that anyone may use, on a schema of its own.
type rig struct {
	*tables.Tables
	t       testing.TB
	handler http.Handler
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, tables.New(t, postgres.Pgx))
}

func rigOn(t testing.TB, s *tables.Tables) *rig {
	return &rig{s, t, console.New(s.DB, console.Config{Schema: s.Schema, MayRead: anyone, MayAct: anyone})}
}

func (r *rig) send(request *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.handler.ServeHTTP(response, request)
	return response
}

// get returns the page at a relative link, which must have the given status.
func (r *rig) get(status int, link string) string {
	r.t.Helper()
	response := r.send(httptest.NewRequest(http.MethodGet, "http://localhost/"+link, nil))
	require.Equal(r.t, status, response.Code, "%s: %s", link, text(response.Body.String()))
	return response.Body.String()
}

func (r *rig) post(link string, form url.Values) *httptest.ResponseRecorder {
	return r.send(postRequest(link, form))
}

func postRequest(link string, form url.Values) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "http://localhost/"+link, strings.NewReader(form.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

// submit posts the form of a confirmation, and returns the text of the page that it leads to.
func (r *rig) submit(confirmation, reason string) string {
	r.t.Helper()
	response := r.post(r.find(confirmation, `method="post" action="([^"]*)"`),
		url.Values{"as_of": {r.find(confirmation, `name="as_of" value="([^"]*)"`)}, "reason": {reason}})
	require.Equal(r.t, http.StatusSeeOther, response.Code, text(response.Body.String()))
	return text(r.get(http.StatusOK, response.Header().Get("Location")))
}

// follow returns the page behind the first link whose label starts as given.
func (r *rig) follow(page, label string) string {
	r.t.Helper()
	return r.get(http.StatusOK, r.find(page, `href="([^"]*)">`+regexp.QuoteMeta(html.EscapeString(label))))
}

func (r *rig) find(page, pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(page)
	require.NotNil(r.t, match, "no %s in: %s", pattern, text(page))
	return html.UnescapeString(match[1])
}

// text returns what a page says, without its markup.
func text(page string) string {
	return html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(page, " ")), " "))
}
