// Package report turns measurements into verdicts, a table and a chart.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Table is the outcome of a benchmark run.
type Table struct {
	Systems []string // the first is the one that the goals are about
	Rows    []Row
	Notes   []string
}

// Row is one figure for each system that has it.
type Row struct {
	Title, Unit   string
	LowerIsBetter bool
	Cells         map[string]Cell
	Checks        []Check
}

// Cell is one system's measurements.
type Cell struct {
	Sample   Sample
	Failed   bool
	Borrowed bool // measured for another row
}

func (c Cell) String() string {
	if c.Failed {
		return "FAILED"
	}
	if len(c.Sample) == 0 {
		return ""
	}
	text := number(c.Sample.Median())
	if low, high := c.Sample.Range(); len(c.Sample) > 1 {
		text += " (" + number(low) + "–" + number(high) + ")"
	} else {
		text += " (once)"
	}
	if c.Borrowed {
		text += " †"
	}
	return text
}

// number writes three significant digits, with commas between thousands.
func number(v float64) string {
	if v < 0 {
		return "-" + number(-v)
	}
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // it parses whatever was formatted
	text := strconv.FormatFloat(v, 'f', -1, 64)
	for i := len(text) - 3; v >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// ratio rounds down, so that a missed goal never looks reached.
func ratio(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return fmt.Sprintf("%.2f", math.Floor(v*100+1e-9)/100)
}

func (t Table) lines() [][]string {
	lines := [][]string{append(append([]string{"Workload"}, t.Systems...), "Ratio", "Goal", "Result")}
	for _, row := range t.Rows {
		for i := range max(len(row.Checks), 1) {
			line := make([]string, 1+len(t.Systems), len(lines[0]))
			if i == 0 {
				line[0] = row.Title + ", " + row.Unit
				for j, system := range t.Systems {
					line[1+j] = row.Cells[system].String()
				}
			}
			check := Check{Ratio: math.NaN()}
			if i < len(row.Checks) {
				check = row.Checks[i]
			}
			lines = append(lines, append(line, ratio(check.Ratio), check.Goal, string(check.Verdict)))
		}
	}
	return lines
}

// Markdown writes the table and its notes. The columns line up, for a terminal.
func (t Table) Markdown() string {
	lines := t.lines()
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, text := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	var out strings.Builder
	for n, line := range lines {
		for i, text := range line {
			fmt.Fprintf(&out, "| %-*s ", widths[i], text)
		}
		out.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				out.WriteString("|" + strings.Repeat("-", width+2))
			}
			out.WriteString("|\n")
		}
	}
	out.WriteString("\n")
	for _, note := range t.Notes {
		out.WriteString("- " + note + "\n")
	}
	return out.String()
}
