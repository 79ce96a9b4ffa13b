package main

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/modulith/modulith/internal/spell"
)

// escape keeps stored text from commanding the terminal.
func escape(text string) string { return spell.Visible(text, "") }

// escapeLines is escape for text that may take several lines.
func escapeLines(text string) string {
	return spell.Visible(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\t", "    "), "\n")
}

// escapeJSON is escape for a line of JSON, whose meaning it keeps. encoding/json lets
// DEL, C1 controls and direction marks through.
func escapeJSON(line string) string {
	return spell.ReplaceUnprintable(line, func(character string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(character)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}
