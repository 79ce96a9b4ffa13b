package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// The terminal's codes for styles.
const (
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
	cyan  = "36"
)

// narrator prints the story, in colour if that suits its writer.
type narrator struct {
	out    io.Writer
	styled bool
}

func newNarrator(out *os.File) narrator {
	return narrator{out: out, styled: term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == ""}
}

func (n narrator) heading(format string, args ...any) {
	fmt.Fprintf(n.out, "\n%s\n", n.style(bold, fmt.Sprintf(format, args...)))
}

// say tells of something that the demo does.
func (n narrator) say(format string, args ...any) { n.line(n.style(faint, "·"), format, args) }

// good tells of something that was checked.
func (n narrator) good(format string, args ...any) { n.line(n.style(green, "✓"), format, args) }

// bad tells of a failure that is part of the story.
func (n narrator) bad(format string, args ...any) { n.line(n.style(red, "!"), format, args) }

// quote shows data as it was read.
func (n narrator) quote(text string) { fmt.Fprintf(n.out, "       %s\n", n.style(cyan, text)) }

func (n narrator) line(mark, format string, args []any) {
	fmt.Fprintf(n.out, "   %s %s\n", mark, fmt.Sprintf(format, args...))
}

func (n narrator) style(code, text string) string {
	if !n.styled {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
