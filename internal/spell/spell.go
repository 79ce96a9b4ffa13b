// Package spell writes stored text and numbers for people, in the command and the console.
package spell

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Visible spells out, as Go's escapes, what a terminal or a browser would obey or hide: controls
// of every kind, marks that turn text around, and bytes that are not UTF-8. It spares those in keep.
func Visible(text, keep string) string {
	return ReplaceUnprintable(text, func(character string) string {
		if strings.Contains(keep, character) {
			return character
		}
		return strings.Trim(strconv.Quote(character), `"`)
	})
}

// ReplaceUnprintable replaces each character that Visible would spell out.
func ReplaceUnprintable(text string, with func(character string) string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if character := text[:size]; unicode.IsPrint(r) && utf8.ValidString(character) {
			b.WriteString(character)
		} else {
			b.WriteString(with(character))
		}
		text = text[size:]
	}
	return b.String()
}

// Number returns n with commas.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count returns a number and its noun, such as "1 key" or "2,000 keys".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}
