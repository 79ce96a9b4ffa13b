package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/spf13/cobra"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith/archive"
	"github.com/modulith/modulith/registry"
)

// database is where the publications are. It connects only for a command that needs it.
type database struct {
	getenv      func(string) string
	url, schema string

	db       *bun.DB
	registry *registry.Registry
	archive  *archive.Archive
}

// An action is the work of one command.
type action func(ctx context.Context, args []string) error

// connected runs do once the schema is known to suit this build.
func (d *database) connected(do action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := d.open(); err != nil {
			return err
		}
		if err := d.registry.Check(command.Context()); err != nil {
			return err
		}
		return do(command.Context(), args)
	}
}

func (d *database) open() error {
	address := strings.TrimSpace(cmp.Or(d.url, d.getenv("DATABASE_URL")))
	if address == "" {
		return usageError{errors.New("no database; set DATABASE_URL or pass --database-url")}
	}
	config, err := pgx.ParseConfig(address)
	if err != nil || spillsPassword(address) { // the parser's error may quote the password
		return usageError{errors.New("the database URL can't be used, and isn't shown because it may hold a password; check its form " +
			"(postgres://host:5432/database), its settings and the files that they name, and percent-encode any @ / ? # % in the password")}
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // also works behind PgBouncer
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	d.db = bun.NewDB(stdlib.OpenDB(*config), pgdialect.New())
	d.registry, d.archive = registry.New(d.db, d.schema), archive.New(d.db, d.schema)
	return nil
}

func (d *database) close() {
	if d.db != nil {
		_ = d.db.Close()
	}
}

// spillsPassword reports whether a URL's password ends early at a bare @, /, ? or #. Its parts
// would pass for the host or the database, which errors name.
func spillsPassword(address string) bool {
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return strings.Contains(address, "://") && !keywords.MatchString(address)
	}
	u, err := url.Parse(address)
	if err != nil {
		return strings.Count(address, "@") > 1
	}
	firstSetting, _, _ := strings.Cut(u.RawQuery, "=")
	userAndHost, _, _ := strings.Cut(address, "?")
	return strings.Contains(u.EscapedPath()+u.EscapedFragment()+firstSetting, "@") || strings.Count(userAndHost, "@") > 1
}

var (
	keywords = regexp.MustCompile(`^\w+\s*=`)
	userInfo = regexp.MustCompile(`://.*@`)
	setting  = regexp.MustCompile(`(?i)(password\s*=).*`)
)

// withoutPasswords cleans an error that echoes a connection string, typed where it didn't belong.
func withoutPasswords(text string) string {
	return setting.ReplaceAllString(userInfo.ReplaceAllString(text, "://***@"), "${1}***")
}
