package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// output prints results to stdout, and everything else to stderr.
type output struct {
	stdout, stderr io.Writer
	json           bool
	writeErr       error // the first failure to print a result
}

func (o *output) print(text string) {
	if o.writeErr == nil {
		_, o.writeErr = io.WriteString(o.stdout, text)
	}
}

func (o *output) note(format string, args ...any) { fmt.Fprintf(o.stderr, format+"\n", args...) }

// hint is a note for a person, which a script doesn't need.
func (o *output) hint(format string, args ...any) {
	if !o.json {
		o.note(format, args...)
	}
}

func (o *output) object(value any) {
	line, err := json.Marshal(value)
	o.writeErr = cmp.Or(o.writeErr, err)
	o.print(escapeJSON(string(line)) + "\n")
}

// result prints a sentence, or its JSON twin.
func (o *output) result(value any, format string, args ...any) {
	if o.json {
		o.object(value)
	} else {
		o.print(escape(fmt.Sprintf(format, args...)) + "\n")
	}
}

// columns prints rows aligned.
func (o *output) columns(rows [][]string) {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		for i, cell := range cells {
			if i > 0 {
				fmt.Fprint(w, "\t")
			}
			fmt.Fprint(w, escape(cmp.Or(cell, "-")))
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a Builder can't fail
	o.print(b.String())
}

// A table says how to print rows of T.
type table[T any] struct {
	header []string
	cells  func(T) []string
	object func(T) any
}

// print aligns the rows among themselves, so each call repeats the header.
func (t table[T]) print(o *output, rows []T) {
	lines := [][]string{t.header}
	for _, row := range rows {
		if o.json {
			o.object(t.object(row))
		} else {
			lines = append(lines, t.cells(row))
		}
	}
	if len(lines) > 1 {
		o.columns(lines)
	}
}

// clip returns the start of a text's first line.
func clip(text string, most int) string {
	line, _, more := strings.Cut(strings.TrimRight(text, "\n"), "\n")
	if short := fmt.Sprintf("%.*s", most, line); more || len(short) < len(line) {
		return short + "…"
	}
	return line
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05Z")
}

// age keeps the two largest units, in a spelling that --older-than takes.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return d.Truncate(time.Second).String()
}
