package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/modulith/modulith/internal/spell"
)

const (
	mostText    = 64 << 10 // bytes of a payload or an error on a page
	mostBinary  = 4 << 10
	mostPairs   = 50
	deepestJSON = 32
)

// line returns at most limit characters of stored text, for one line.
func line(limit int, text string) string { return visible(text, limit, "") }

// lines returns stored text with its line breaks.
func lines(text string) string { return visible(text, mostText, "\n\t") }

// visible cuts text to limit characters, and spells out the unprintable ones that are not in keep.
func visible(text string, limit int, keep string) string {
	short := fmt.Sprintf("%.*s", limit, text)
	if len(short) < len(text) {
		short += "…"
	}
	return spell.Visible(short, keep)
}

// keyText spells a key so that it survives a page and a form. One with
// unprintable characters or stray spaces becomes a quoted Go string.
func keyText(key string) string {
	if quoted := strconv.Quote(key); quoted != `"`+key+`"` || strings.Join(strings.Fields(key), " ") != key {
		return quoted
	}
	return key
}

// parseKey undoes keyText.
func parseKey(typed string) string {
	typed = strings.TrimSpace(typed)
	if key, err := strconv.Unquote(typed); err == nil && typed[0] == '"' && key != "" {
		return key
	}
	return typed
}

type pair struct{ Name, Value string }

// pairs returns metadata or headers as text, in the order of their names.
func pairs(stored map[string]string) []pair {
	var shown []pair
	for i, name := range slices.Sorted(maps.Keys(stored)) {
		if i == mostPairs {
			return append(shown, pair{"…", spell.Count(len(stored)-i, "other")})
		}
		shown = append(shown, pair{line(100, name), line(1000, stored[name])})
	}
	return shown
}

// A shownPayload is a payload as text, and what was done to make it so.
type shownPayload struct{ Text, Note string }

func payloadText(payload []byte) shownPayload {
	first := func(n int) string {
		return "The first " + humanize.IBytes(uint64(n)) + " are shown."
	}
	switch binary := !utf8.Valid(payload) || bytes.IndexByte(payload, 0) >= 0; {
	case binary && len(payload) > mostBinary:
		return shownPayload{hex.Dump(payload[:mostBinary]), "Binary. " + first(mostBinary)}
	case binary:
		return shownPayload{hex.Dump(payload), "Binary."}
	case len(payload) > mostText:
		return shownPayload{lines(strings.ToValidUTF8(string(payload[:mostText]), "")), first(mostText)}
	}
	var indented bytes.Buffer
	if shallow(payload) && json.Indent(&indented, payload, "", "  ") == nil && indented.Len() <= mostText {
		payload = indented.Bytes()
	}
	return shownPayload{Text: lines(string(payload))}
}

// shallow reports whether JSON is safe to indent, which takes the square of its depth in memory.
func shallow(payload []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(payload))
	tokens.UseNumber()
	for depth := 0; depth <= deepestJSON; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return true
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return false
}

// age spells a duration as the filter form takes it.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
}

// Ago spells how far a time is from now.
func (p *page) Ago(t time.Time) string {
	if t.After(p.Now.Add(time.Second)) {
		return "in " + age(t.Sub(p.Now))
	}
	return age(p.Now.Sub(t)) + " ago"
}
