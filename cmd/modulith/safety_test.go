package main

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"net/url"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/store"
)

const hostile = "x\x1b]0;title\a\u009b2J\u202e\u2066\r\x7f\U000e0041y"

func obeyed(r rune) bool {
	return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

func TestStoredTextSendsNoEscapesToTheTerminal(t *testing.T) {
	o, s := seeded(t)
	s.Listener(store.Subscription{Name: "evil." + hostile, Events: []string{hostile}})
	payload, _ := json.Marshal(hostile)
	entry := store.Entry{Event: hostile, Key: hostile, Payload: payload, Metadata: store.EncodeMetadata(map[string]string{hostile: hostile})}
	head := s.Publish(entry)[0]
	s.Complete("archive", s.Publish(entry)...)
	entry.Key, entry.Payload = "\x9b\xff", []byte("\x9b\xff"+hostile)
	binary := s.Publish(entry)[0]
	s.Exec(`UPDATE {schema}.publication SET state = 'dead', hold = 'error', last_error = $1`, hostile)
	s.Exec(`INSERT INTO {schema}.inbox_rejected (consumer, topic, key, payload, headers, reason) VALUES ($1, $1, $2, $2, $3, $1)`,
		hostile, []byte(hostile), entry.Metadata)

	assert.Subset(t, o.objects("show", id(head))[0], map[string]any{"key": hostile, "payload": hostile, "lastError": hostile}, "JSON loses nothing")
	assert.Subset(t, o.objects("show", id(binary))[0], map[string]any{"keyBase64": "m/8=", "payloadBase64": base64.StdEncoding.EncodeToString(entry.Payload)})
	o.ok("discard", id(s.Publish(entry)[0]), "--reason", hostile)

	for _, args := range [][]string{
		{"status", "--max-age", "1ms"}, {"list"}, {"list", "completed"}, {"list", "discarded"}, {"blocked"}, {"show", id(head)}, {"show", id(binary)},
		{"rejected"}, {"rejected", "show", "1"}, {"retire", "evil." + hostile, "--dry-run"}, {"list", "--listener", "evil"}, {"list", "--" + hostile},
	} {
		for _, format := range []string{"--json=false", "--json"} {
			got := o.run(append(args, format)...)
			text := got.stdout + got.stderr
			assert.Contains(t, text, "title", "%q shows the text", args)
			assert.True(t, utf8.ValidString(text) && !strings.ContainsFunc(text, obeyed), "%q printed %q", args, text)
		}
	}
}

func TestEscapingAnyBytesLeavesOnlyTextAndKeepsTheMeaningOfJSON(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		shown := escapeLines(text + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		require.True(t, utf8.ValidString(shown) && !strings.ContainsFunc(shown, obeyed), "%q", shown)

		line, _ := json.Marshal(text)
		var back string
		require.NoError(t, json.Unmarshal([]byte(escapeJSON(string(line))), &back))
		require.Equal(t, text, back)
	})
}

func TestNoErrorOrHelpShowsThePassword(t *testing.T) {
	t.Parallel()
	server, err := url.Parse(pgtest.URL(t))
	require.NoError(t, err)
	// However these are split, the only host in them is the test's server.
	at := server.Host
	for _, address := range []string{
		"postgres://nobody:s3cret@" + at + "/absent",
		"postgres://nobody:s3cret%zz@" + at + "/absent",
		"postgres://nobody:s3cret@" + at + "/absent?sslmode=wrong",
		"postgres://" + at + "/s3cret@" + at + "/absent",
		"postgres://" + at + "/absent?user=nobody&password=s3cret",
		"host=" + server.Hostname() + " port=" + server.Port() + " user=nobody password=two s3cret",
	} {
		o := operator{t: t, url: address}
		for _, args := range [][]string{
			{"status"}, {"migrate"}, {"--help"}, {"list", "--database-url", address, "--help"}, {address}, {"status", address},
			{"status", "-database-url=" + address}, {"status", "--database-url", server.String(), "--database-url", address},
		} {
			got := o.run(args...)
			assert.NotEmpty(t, got.stdout+got.stderr)
			assert.NotContains(t, got.stdout+got.stderr, "s3cret", args)
		}
	}
}

func TestTheRunbookNamesEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	for commands := new(cli).root().Commands(); len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		assert.Contains(t, string(page), "`"+strings.TrimPrefix(commands[0].CommandPath(), "modulith "))
		for word := range strings.FieldsSeq(commands[0].LocalFlags().FlagUsages()) {
			if strings.HasPrefix(word, "--") {
				assert.True(t, strings.Contains(string(page), strings.TrimSuffix(word, ")")), word)
			}
		}
	}
}
