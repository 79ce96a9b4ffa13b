//go:build interop

package interop

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/registry"
)

// Each transaction gets another server connection, wiped of what the last one left in its session.
const bouncerSettings = `
[databases]
postgres = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 20
max_client_conn = 500
server_round_robin = 1
server_reset_query_always = 1
log_connections = 0
log_disconnections = 0
`

// startPgBouncer returns the URL of a pooler before a server.
func startPgBouncer(t *testing.T, server *postgres.Server) string {
	u, address := must(url.Parse(server.URL))(t), freeAddress(t)
	password, _ := u.User.Password()
	host, port, _ := net.SplitHostPort(address)
	command := []string{"pgbouncer", file(t, bouncerSettings, u.Hostname(), u.Port(), host, port, file(t, "%q %q\n", u.User.Username(), password))}
	if os.Geteuid() == 0 { // which it refuses to run as
		command = append(command, "--user=nobody")
	}
	serve(t, address, append([]string{"env", "PATH=" + os.Getenv("PATH") + ":/usr/sbin"}, command...)...)
	u.Host = address
	return u.String()
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	pooled := startPgBouncer(t, startPostgres(t, postgres.Options{}))
	pgxIn := func(mode string) func() *sql.DB {
		config := must(pgx.ParseConfig(pooled + "&default_query_exec_mode=" + mode))(t)
		return func() *sql.DB { return stdlib.OpenDB(*config) }
	}
	for name, open := range map[string]func() *sql.DB{
		"pgx_exec":   pgxIn("exec"),
		"pgx_simple": pgxIn("simple_protocol"),
		"pgdriver": func() *sql.DB {
			return sql.OpenDB(pgdriver.NewConnector(pgdriver.WithDSN(pooled), pgdriver.WithTimeout(patience)))
		},
	} {
		scenario(t, name, func(t *testing.T) {
			pools := make([]*bun.DB, 2)
			for i := range pools {
				pools[i] = bun.NewDB(open(), pgdialect.New())
				pools[i].SetMaxIdleConns(50)
				t.Cleanup(func() { assert.NoError(t, pools[i].Close()) })
			}
			p := newPair(t, name, pools)
			p.deliver()
			require.Nil(t, store.New(pools[0], name).ClaimConn(t.Context(), 1, time.Minute), "other clients would inherit the claim")
			p.recover()
			p.keepHouse()
		})
	}
}

// A pair is two instances with listeners of every kind.
type pair struct {
	*testing.T
	a, b                          *shop
	plain, transactional, batched effects
	broken                        atomic.Bool
}

// newPair starts both instances at once on an empty schema.
func newPair(t *testing.T, schema string, pools []*bun.DB) *pair {
	p := &pair{T: t, plain: newEffects(t, pools[0], schema+"_on"), transactional: newEffects(t, pools[0], schema+"_tx"), batched: newEffects(t, pools[0], schema+"_batch")}
	instance := func(db *bun.DB) *shop {
		return newShop(t, db, modulith.Config{Schema: schema, Externalize: debezium.Outbox(debezium.Config{}, externalize.Route[Step]{Topic: "steps"})},
			listener.On("plain", func(ctx context.Context, s Step) error { return p.plain.note(ctx, db, s) }),
			listener.OnTx("transactional", func(ctx context.Context, tx bun.IDB, s Step) error {
				if err := p.transactional.note(ctx, tx, s); err != nil || !p.broken.Load() {
					return err
				}
				return listener.Permanent(errors.New("broken"))
			}),
			listener.OnBatch("batched", func(ctx context.Context, tx bun.IDB, batch []Step) (err error) {
				for _, s := range batch {
					err = errors.Join(err, p.batched.note(ctx, tx, s))
				}
				return err
			}))
	}
	p.a, p.b = instance(pools[0]), instance(pools[1])
	var starts errgroup.Group
	starts.Go(func() error { return p.a.Start(t.Context()) })
	starts.Go(func() error { return p.b.Start(t.Context()) })
	require.NoError(t, starts.Wait())
	await(t, "both instances own shards", func() bool {
		return value[int](t, pools[0], `SELECT count(DISTINCT instance) FROM ?.member WHERE shards <> 0`, bun.Ident(schema)) == 2
	})
	return p
}

const pairKeys = 30

func (p *pair) awaitSteps(n int) {
	p.Helper()
	p.a.awaitIncomplete(0, registry.Filter{})
	for _, table := range []effects{p.plain, p.transactional, p.batched} {
		table.await(steps(pairKeys, 0, n))
	}
}

func (p *pair) deliver() {
	for n := range 4 {
		[]*shop{p.a, p.b}[n%2].publish(steps(pairKeys, n, n+1)...)
	}
	for _, step := range steps(pairKeys, 4, 5) {
		p.a.publish(step)
	}
	require.NoError(p, p.b.db.RunInTx(p.Context(), nil, func(ctx context.Context, tx bun.Tx) (err error) {
		for _, step := range steps(pairKeys, 5, 6) {
			must(p.b.module.PublishAt(ctx, tx, time.Now().Add(100*time.Millisecond), step))(p.T)
		}
		require.True(p, must(p.b.module.Cancel(ctx, tx, must(p.b.module.PublishAfter(ctx, tx, time.Hour, Step{}))(p.T)))(p.T))
		return nil
	}))
	p.plain.await(steps(pairKeys, 0, 6))
	p.awaitSteps(6)
}

// recover frees dead keys, after one instance has handed its share to the other.
func (p *pair) recover() {
	ctx, r := p.Context(), p.a.Registry()
	p.broken.Store(true)
	p.a.publish(steps(pairKeys, 6, 8)...)
	first := p.a.awaitIncomplete(pairKeys, dead())[0]
	require.Contains(p, must(r.Get(ctx, first.ID))(p.T).LastError, "broken")
	blocked, _, err := r.Blocked(ctx, registry.Filter{Listener: "shop.transactional"}, registry.Page{Limit: 100})
	require.NoError(p, err)
	require.Len(p, blocked, pairKeys)
	require.Len(p, must(r.Stats(ctx))(p.T), 4)

	require.NoError(p, p.b.Stop(ctx))
	p.broken.Store(false)
	require.Equal(p, pairKeys, must(r.Resubmit(ctx, dead()))(p.T))
	p.awaitSteps(8)
}

func (p *pair) keepHouse() {
	ctx, r, archive := p.Context(), p.a.Registry(), p.a.Archive()
	p.a.runJobs()
	require.NotEmpty(p, must(r.Throughput(ctx, "shop.plain", time.Hour))(p.T))
	require.Equal(p, 8*pairKeys, must(archive.Count(ctx, registry.Filter{Listener: "shop.batched"}))(p.T))

	p.broken.Store(true)
	require.Equal(p, 8, must(archive.Replay(ctx, "shop.transactional", registry.Filter{Key: "k0"}))(p.T))
	p.a.awaitIncomplete(1, dead())
	require.Equal(p, 8, must(r.Discard(ctx, registry.Filter{Key: "k0"}, "not needed"))(p.T))

	erased := must(r.Erase(ctx, registry.Subject{Field: "key", Value: "k1"}))(p.T)
	require.Equal(p, registry.Erasure{Events: 8, Completed: 3*8 + 1, Outbox: 8}, erased) // the delayed one also went through the topic's listener
	require.Equal(p, 8*(pairKeys-1), must(archive.Purge(ctx, registry.Filter{Listener: "shop.plain"}))(p.T))
	require.Positive(p, must(archive.Expire(ctx, time.Microsecond))(p.T))
	require.NoError(p, p.a.Stop(ctx))
	require.Equal(p, "shop.plain", must(r.Retire(ctx, "shop.plain"))(p.T).Listener)
}
