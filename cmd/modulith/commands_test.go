package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/store"
)

func TestARefusedRequestNamesItsCauseAndChangesNothing(t *testing.T) {
	o, s := seeded(t)
	s.Complete("archive", s.One("done", ""))
	owed := []int64{s.One("k", dead)}
	for want, args := range map[string][]string{
		"empty filter would match":         {"discard", "--reason", "x"},
		"name a listener, event":           {"purge"},
		"add --all":                        {"replay", "--to", tables.Audit},
		"with --to":                        {"replay", "--all"},
		"say whose events":                 {"erase"},
		"give ids or --consumer":           {"rejected", "dismiss"},
		"add --reason":                     {"discard", "--key", "k"},
		`"--key" flag: it is empty`:        {"discard", "--listener", tables.Audit, "--key", "", "--reason", "x"},
		`"--event" flag: it is empty`:      {"discard", "--listener", tables.Audit, "--event", " ", "--reason", "x"},
		`"--id" flag: it is empty`:         {"discard", "--listener", tables.Audit, "--id", ",", "--reason", "x"},
		"an id is empty":                   {"discard", "", "--listener", tables.Audit, "--reason", "x"},
		"given twice":                      {"discard", "--key", "other", "--key", "k", "--reason", "x"},
		`one of ["audit.record"]`:          {"list", "--listener", "audit.recrod"},
		`one of ["billing.InvoiceIssued"`:  {"list", "--event", "billing.InvoiceIsued"},
		"ambiguous":                        {"purge", "--older-than", "01/02/2026"},
		"use pending, failed or dead":      {"list", "--state", "stuck"},
		`"modulith list completed"`:        {"list", "--state", "Completed"},
		"takes one argument":               {"show"},
		"not found":                        {"show", "999999"},
		"can't be negative":                {"list", "--limit", "-1"},
		`Run "modulith list --help"`:       {"list", "--nonsense"},
		"Did you mean this?\n    resubmit": {"resumbit"},
	} {
		got := o.run(args...)
		assert.Equal(t, exitUsage, got.code, args)
		assert.Contains(t, got.stderr, want, args)
		assert.Empty(t, got.stdout, args)
	}
	assert.Equal(t, "Discarded 0 publications.\n", o.ok("discard", "--listener", tables.Audit, "--key", " ", "--reason", "x"))
	assert.Equal(t, owed, s.Owed())
	assert.Len(t, o.objects("list", "completed"), 1)
}

func TestListsCrossPagesAndSayWhenTheyAreCut(t *testing.T) {
	o, s := seeded(t)
	s.Many(1050, "k")

	all := o.objects("list")
	require.Len(t, all, 2*1050)
	for i, id := range s.Owed() {
		require.EqualValues(t, id, all[i]["id"])
	}
	assert.Equal(t, all[len(all)-1:], o.objects("list", "--newest-first", "--limit", "1"))
	assert.Len(t, o.objects("list", "--limit", "1001"), 1001)

	cut := o.run("list")
	assert.Equal(t, 1+defaultLimit, strings.Count(cut.stdout, "\n"))
	assert.Contains(t, cut.stderr, "--limit 0")
	assert.Empty(t, o.run("list", "--listener", tables.Mail, "--limit", "1050").stderr, "nothing is left out")
}

func TestPurgeAndEraseCountFirstAndThenRemoveOnlyWhatMatches(t *testing.T) {
	o, s := seeded(t)
	s.Complete("archive", s.One("old", `published_at = now() - interval '8 days'`), s.One("new", ""))
	s.Publish(store.Entry{Key: "a", Payload: []byte(`{"customer":{"id":7}}`)})
	s.Publish(store.Entry{Key: "b", Payload: []byte{0xff}})

	for _, age := range []string{"7d", "90m", "1 week", time.Now().AddDate(0, 0, -3).Format(time.DateOnly)} {
		assert.Equal(t, []map[string]any{{"count": 1.0, "dryRun": true, "finished": true}}, o.objects("purge", "--older-than", age, "--dry-run"))
	}
	assert.Equal(t, "Purged 1 completed publication.\n", o.ok("purge", "--older-than", "7d"))
	assert.Equal(t, "new", o.objects("list", "completed")[0]["key"])

	o.ok("erase", "--key", "a", "--dry-run")
	assert.Len(t, s.Owed(), 4)
	erased := o.run("erase", "--field", "customer.id", "--value", "7")
	assert.Equal(t, "Erased 1 event. Rows: incomplete 2.\n", erased.stdout)
	assert.Contains(t, erased.stderr, "Not searched: 2 rows")
	o.ok("erase", "--key", "b")
	assert.Empty(t, s.Owed())
}

func TestRejectedRecordsCanBeListedShownAndDismissed(t *testing.T) {
	o, s := seeded(t)
	s.Exec(`INSERT INTO {schema}.inbox_rejected (consumer, topic, payload, headers, reason)
		SELECT 'stock.' || t, t, '{oops', 'from=erp', 'not JSON' FROM unnest(ARRAY['a', 'a', 'b']) t`)

	assert.Len(t, o.objects("rejected"), 3)
	assert.Regexp(t, `3 +stock\.b .* not JSON`, o.ok("rejected", "--consumer", "stock.b"))
	assert.Regexp(t, `(?s)from: erp.*\{oops`, o.ok("rejected", "show", "3"))
	assert.Contains(t, o.ok("rejected", "dismiss", "--consumer", "stock.a", "--dry-run"), "Would dismiss 2")
	assert.Equal(t, "Dismissed 1 rejected record.\n", o.ok("rejected", "dismiss", "1"))
	assert.Len(t, o.objects("rejected"), 2)
}

func TestMigrateAndItsScriptEachGiveAUsableSchema(t *testing.T) {
	t.Parallel()
	o := operator{t, pgtest.URL(t), pgtest.Schema(t)}
	missing := o.run("status")
	assert.Equal(t, exitFailure, missing.code)
	assert.Contains(t, missing.stderr, "modulith migrate")
	assert.Equal(t, "Migrated the schema.\n", o.ok("migrate"))
	assert.Contains(t, o.ok("migrate"), "already")
	o.ok("status")

	offline := operator{t: t, schema: pgtest.Schema(t)}
	_, err := pgtest.DB(t).DB.ExecContext(t.Context(), offline.ok("migrate", "--sql"))
	require.NoError(t, err)
	assert.Contains(t, offline.run("status").stderr, "set DATABASE_URL")
	offline.ok("status", "--database-url", o.url)
}

func TestVerifyNeedsNoDatabaseAndFailsOnAViolation(t *testing.T) {
	t.Parallel()
	o := operator{t: t}
	assert.Contains(t, o.ok("verify", "../../boundaries/testdata/app"), "No violations in 2 modules")
	got := o.run("verify", "../../boundaries/testdata/shop")
	assert.Equal(t, exitCheckFailed, got.code)
	assert.Contains(t, got.stdout, "orders.go:4:")
}

func TestVerifySaysWhenItFindsOnlyOneModule(t *testing.T) {
	t.Parallel()
	o := operator{t: t}
	assert.Contains(t, o.run("verify", "../../boundaries/testdata/app/billing").stderr, `The only module is "events"`)
	assert.Empty(t, o.run("verify", "../../boundaries/testdata/app").stderr)
}

func TestTheCommandTellsItsVersion(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^modulith version \S+\n$`, operator{t: t}.ok("--version"))
}

func TestTheShellCompletesNamesFromTheDatabase(t *testing.T) {
	o, s := seeded(t)
	s.Listener(store.Subscription{Name: "evil.\x1b[2J", Events: []string{tables.Paid}})
	offered := func(args ...string) (names []string) {
		line := append([]string{"__complete", args[0], "--schema", o.schema}, append(args[1:], "")...)
		require.Eventually(t, func() bool { // rather than keep a shell waiting for a slow database, it offers nothing
			var stdout strings.Builder
			assert.Zero(t, run(t.Context(), line, o.getenv, &stdout, io.Discard))
			text, _, _ := strings.Cut(stdout.String(), ":")
			names = strings.Fields(text)
			return len(names) > 0
		}, patience, 10*time.Millisecond)
		return names
	}
	assert.Equal(t, []string{tables.Audit, tables.Mail}, offered("list", "--listener"))
	assert.Equal(t, []string{tables.Audit, tables.Mail}, offered("retire"))
	assert.Equal(t, []string{tables.Issued, tables.Paid}, offered("purge", "--event"))
	assert.Equal(t, []string{"pending", "failed", "dead"}, offered("resubmit", "--state"))
	assert.Contains(t, operator{t: t}.ok("completion", "bash"), "__complete")
}

func TestTheConsoleServesAtThePrintedAddressUntilItIsInterrupted(t *testing.T) {
	o, _ := seeded(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer stdout.Close()
		code <- run(ctx, []string{"console", "--schema", o.schema}, o.getenv, stdout, io.Discard)
	}()
	address, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	jar, _ := cookiejar.New(nil)
	response, err := (&http.Client{Jar: jar}).Get(strings.TrimSpace(address))
	require.NoError(t, err)
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	assert.Contains(t, string(page), tables.Audit)
	interrupt()
	assert.Zero(t, <-code)
}

func TestLongWorkShowsItsProgressAndCtrlCReportsWhatWasDone(t *testing.T) {
	o, s := seeded(t)
	s.Many(50, "k")
	lock := s.Lock("publication", s.Owed()[0]) // the discard waits for this one
	defer func() { assert.NoError(t, lock.Rollback()) }()

	var stdout strings.Builder
	process := exec.CommandContext(t.Context(), os.Args[0], "discard", "--schema", o.schema, "--key", "k", "--reason", "test")
	process.Env, process.Stdout = append(os.Environ(), asCommand+"=1", "DATABASE_URL="+o.url), &stdout
	stderr, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	for progress := bufio.NewScanner(stderr); progress.Text() != "99 so far"; {
		require.True(t, progress.Scan(), "it ended without showing its progress")
	}
	require.NoError(t, process.Process.Signal(os.Interrupt))
	require.Error(t, process.Wait())

	assert.Equal(t, exitInterrupted, process.ProcessState.ExitCode())
	assert.Equal(t, "Discarded at least 99 publications before stopping.\n", stdout.String())
	assert.Len(t, s.Owed(), 1)
}

func TestDiscardingWhatHasCompletedMeanwhileSaysSo(t *testing.T) {
	o, s := seeded(t)
	done, stuck := s.One("a", ""), s.One("b", dead)
	s.Complete("archive", done)
	require.Contains(t, o.run("discard", id(done), "--reason", "late").stderr, "Not every id matched")
	require.Equal(t, outcome{0, "Discarded 1 publication.\n", ""}, o.run("discard", id(stuck), "--reason", "gone"))
}
