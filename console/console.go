package console

import (
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/registry"
)

// Config sets up the console. The zero value refuses every request.
type Config struct {
	// Schema holds the tables. The default is "modulith".
	Schema string

	// MayRead reports whether a request may see the console, payloads included.
	// If it is nil, none may.
	MayRead func(*http.Request) bool

	// MayAct reports whether a request that may read may also resubmit and
	// discard. If it is nil, none may, and the pages have no buttons.
	MayAct func(*http.Request) bool

	// Actor returns who makes a request, for the record of a discard. If it is
	// nil or returns "", the record names the database user.
	Actor func(*http.Request) string

	// Hosts are the names or addresses under which browsers reach the console,
	// such as "ops.example.com". Ports and case don't matter. Any other Host header
	// is refused, so that a site can't read the console by pointing its own name
	// at this server. The default is localhost, 127.0.0.1 and ::1.
	Hosts []string
}

const (
	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	largestForm   = 64 << 10
)

type console struct {
	config     Config
	store      *store.Store
	registry   *registry.Registry
	archive    *archive.Archive
	rejections *inbox.Rejected
	origins    *http.CrossOriginProtection
	templates  *template.Template
}

// New returns the console of the schema in db. It does not touch the database.
func New(db *bun.DB, config Config) http.Handler {
	if len(config.Hosts) == 0 {
		config.Hosts = []string{"localhost", "127.0.0.1", "[::1]"}
	}
	return &console{
		config:     config,
		store:      store.New(db, config.Schema),
		registry:   registry.New(db, config.Schema),
		archive:    archive.New(db, config.Schema),
		rejections: inbox.NewRejected(db, config.Schema),
		origins:    http.NewCrossOriginProtection(),
		templates:  parseTemplates(),
	}
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin") // no-referrer would blank the Origin of the console's own posts
	h.Set("Cache-Control", "no-store")

	r.Body = http.MaxBytesReader(w, r.Body, largestForm)
	if refusal := c.refusal(r); refusal != "" {
		http.Error(w, refusal, http.StatusForbidden)
		return
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		if name := r.URL.Query().Get("asset"); name != "" {
			serveAsset(w, r, name)
			return
		}
		c.respond(w, r, c.show)
	case http.MethodPost:
		c.respond(w, r, c.act)
	default:
		h.Set("Allow", "GET, HEAD, POST")
		http.Error(w, "The console takes GET, HEAD and POST.", http.StatusMethodNotAllowed)
	}
}

// refusal returns why a request is not served, or "" if it is.
func (c *console) refusal(r *http.Request) string {
	switch {
	case r.Host == "", !slices.ContainsFunc(c.config.Hosts, func(host string) bool { return hostName(host) == hostName(r.Host) }):
		return "The console is not served under this host name. If it should be, add the name to console.Config.Hosts."
	case c.origins.Check(r) != nil:
		return "The console takes posts only from its own pages."
	case c.config.MayRead == nil:
		return "The console serves nothing until the application sets console.Config.MayRead."
	case !c.config.MayRead(r):
		return "You may not read the console."
	case r.Method == http.MethodPost && !c.mayAct(r):
		return "You may read the console, but not resubmit or discard."
	}
	return ""
}

func (c *console) mayAct(r *http.Request) bool { return c.config.MayAct != nil && c.config.MayAct(r) }

func (c *console) actor(r *http.Request) string {
	if c.config.Actor == nil {
		return ""
	}
	return c.config.Actor(r)
}

// hostName returns a host without its scheme and port, in one spelling.
func hostName(host string) string {
	host = strings.ToLower(strings.TrimSpace(host))
	if address, err := url.Parse(host); err == nil && address.Host != "" {
		host = address.Host
	}
	if strings.Count(host, ":") > 1 && !strings.HasPrefix(host, "[") {
		return host // a bare IPv6 address
	}
	return strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
}
