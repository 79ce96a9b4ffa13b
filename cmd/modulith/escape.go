package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// escape spells out what a terminal would obey or hide: controls of every kind, marks that
// turn text around, and bytes that are not UTF-8.
func escape(text string) string {
	return replaceUnprintable(text, func(character string, _ rune) string {
		quoted := strconv.Quote(character)
		return quoted[1 : len(quoted)-1]
	})
}

// escapeLines is escape for text that may take several lines.
func escapeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, "\n")
}

// escapeJSON is escape for a line of JSON, whose meaning it keeps. encoding/json lets
// DEL, C1 controls and direction marks through.
func escapeJSON(line string) string {
	return replaceUnprintable(line, func(_ string, r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func replaceUnprintable(text string, with func(character string, r rune) string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(text[:size])
		} else {
			b.WriteString(with(text[:size], r))
		}
		text = text[size:]
	}
	return b.String()
}
