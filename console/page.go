package console

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/spell"
	"github.com/modulith/modulith/registry"
)

//go:embed templates assets
var files embed.FS

var errNoPage = errors.New("the console has no such page")

// A view is one kind of page.
type view struct {
	Name, Title string
	InMenu      bool
	template    string
	fields      []string // of its filter form
	load        func(*console, context.Context, *page) error
}

func views() []view {
	ended := []string{"listener", "event", "key", "older_than", "id", "event_id"}
	owed := []string{"listener", "event", "key", "state", "older_than", "id", "event_id"}
	return []view{
		{"overview", "Overview", true, "overview", nil, (*console).overview},
		{"blocked", "Blocked keys", true, "blocked", owed, (*console).blocked},
		{"publications", "Publications", true, "publications", owed, (*console).publications},
		{"delayed", "Delayed", true, "delayed", []string{"event", "key", "event_id"}, (*console).delayed},
		{"archive", "Archive", true, "publications", ended, (*console).completed},
		{"discarded", "Discarded", true, "publications", ended, (*console).discarded},
		{"rejected", "Rejected", true, "rejected", []string{"consumer"}, (*console).rejected},
		{"modules", "Modules", true, "modules", nil, (*console).modules},
		{"event", "Event", false, "event", nil, (*console).event},
		{"confirm", "Confirm", false, "confirm", nil, (*console).confirm},
	}
}

// A page is what the templates see of one request.
type page struct {
	view
	Query   url.Values
	Schema  string
	Now     time.Time // by the database's clock, as all stored times are
	MayAct  bool
	Notice  string
	Problem string
	Near    []suggestion
	Data    any // the view's own, or nil if it could not be loaded

	redirect string
}

// A suggestion is the same page with a mistyped name mended.
type suggestion struct{ Name, Link string }

func (*page) Menu() []view { return views() }

func (p *page) suggest(field string, names []string) {
	for _, name := range names {
		p.Near = append(p.Near, suggestion{name, p.With(field, name)})
	}
}

// open makes p the named view, and loads it.
func (c *console) open(ctx context.Context, p *page, name string) error {
	for _, v := range views() {
		if v.Name == name {
			p.view = v
			return v.load(c, ctx, p)
		}
	}
	return errNoPage
}

func (c *console) show(r *http.Request, p *page) error {
	p.Notice = outcomeNotice(p.Query)
	return c.open(r.Context(), p, cmp.Or(p.Query.Get("view"), "overview"))
}

// respond lets fill make a page, and sends it with the error, if there is one.
func (c *console) respond(w http.ResponseWriter, r *http.Request, fill func(*http.Request, *page) error) {
	p := &page{view: view{Title: "Console"}, Schema: cmp.Or(c.config.Schema, "modulith"), MayAct: c.mayAct(r)}
	var err error
	// A pair that can't be read must not drop out, because that would widen a filter.
	if p.Query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		err = fmt.Errorf("%w: the address can't be read: %w", registry.ErrBadFilter, err)
	} else if p.Now, err = search.Now(r.Context(), c.store); err != nil {
		err = cmp.Or(c.registry.Check(r.Context()), err)
	} else {
		err = fill(r, p)
	}
	if p.redirect != "" {
		w.Header().Set("Location", p.redirect) // http.Redirect would make it absolute, without a stripped prefix
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	status := p.explain(err)
	var content, whole bytes.Buffer
	err = nil
	if p.Data != nil {
		err = c.templates.ExecuteTemplate(&content, p.template+".html", p)
	}
	err = errors.Join(err, c.templates.ExecuteTemplate(&whole, "layout.html", struct {
		*page
		Content template.HTML
	}{p, template.HTML(content.String())}))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = whole.WriteTo(w) // the browser has gone
}

// explain puts an error on the page, and returns the HTTP status.
func (p *page) explain(err error) int {
	if err == nil {
		return http.StatusOK
	}
	p.Problem = err.Error()
	if unknown, ok := errors.AsType[*registry.UnknownListenerError](err); ok {
		p.Problem = fmt.Sprintf("no listener is called %q", unknown.Name)
		p.suggest("listener", unknown.Near)
		return http.StatusBadRequest
	}
	switch {
	case errors.Is(err, registry.ErrBadFilter), errors.Is(err, registry.ErrEmptyFilter), errors.Is(err, registry.ErrNoReason):
		return http.StatusBadRequest
	case errors.Is(err, registry.ErrNotFound), errors.Is(err, errNoPage):
		return http.StatusNotFound
	case errors.Is(err, errUnconfirmed):
		return http.StatusConflict
	}
	return http.StatusInternalServerError
}

func parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"link":    link,
		"line":    line,
		"lines":   lines,
		"key":     keyText,
		"payload": payloadText,
		"pairs":   pairs,
		"age":     age,
		"plural":  spell.Count,
		"number":  spell.Number,
		"size":    func(n int) string { return humanize.IBytes(uint64(n)) },
		"stamp":   func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"row":     func(p *page, publication registry.Publication) row { return row{publication, p} },
	}).ParseFS(files, "templates/*.html"))
}

// A row is a publication on a page.
type row struct {
	registry.Publication
	Page *page
}

// Owed reports whether the publication is incomplete.
func (r row) Owed() bool { return r.State != registry.Completed && r.State != registry.Discarded }

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
