package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/registry"
)

// Local sets up [ServeLocal]. Every field is optional.
type Local struct {
	// Schema holds the tables. The default is "modulith".
	Schema string
	// Port is the port on 127.0.0.1. The default is any free one.
	Port int
	// ReadOnly refuses to resubmit and discard.
	ReadOnly bool
}

// ServeLocal checks the schema and serves its console on 127.0.0.1 until ctx
// ends. Then it cancels the requests in flight, and returns nil.
//
// Once it listens, it calls ready with the address to open. Every user of a machine
// can reach loopback, so the address holds a random token, and no other is served.
func ServeLocal(ctx context.Context, db *bun.DB, local Local, ready func(address string)) error {
	if err := registry.New(db, local.Schema).Check(ctx); err != nil {
		return err
	}
	socket, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(local.Port)))
	if err != nil {
		return fmt.Errorf("console: %w; choose another port", err)
	}
	// The token is the path and not a cookie, which browsers would send to every port of this host.
	path := "/" + rand.Text() + "/"
	pages := New(db, Config{
		Schema:  local.Schema,
		MayRead: func(*http.Request) bool { return true },
		MayAct:  func(*http.Request) bool { return !local.ReadOnly },
	})
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 {
				http.Error(w, "Open the whole address that the console printed when it last started.", http.StatusForbidden)
				return
			}
			pages.ServeHTTP(w, r)
		}),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	ready("http://" + socket.Addr().String() + path)
	if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("console: %w", err)
	}
	return nil
}
