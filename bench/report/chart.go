package report

import (
	"fmt"
	"html"
	"strings"
)

const (
	panelWidth, panelColumns = 440, 2
	margin, lineHeight       = 20, 20
	labelWidth, barWidth     = 76, 270
)

// SVG draws a panel for each row that sets systems side by side: a bar for
// each median, from zero, and a whisker for its range.
func (t Table) SVG() string {
	var body strings.Builder
	panels, panelHeight := 0, (len(t.Systems)+2)*lineHeight
	for _, row := range t.Rows {
		if systems := t.measured(row); len(systems) > 1 {
			x, y := margin+panels%panelColumns*panelWidth, margin+panels/panelColumns*panelHeight
			fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n", x, y)
			t.panel(&body, row, systems)
			body.WriteString("</g>\n")
			panels++
		}
	}
	width := 2*margin + panelColumns*panelWidth
	height := margin + (panels+panelColumns-1)/panelColumns*panelHeight
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">
<title>Medians and ranges for each workload</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%[3]s</svg>
`, width, height, body.String())
}

func (t Table) measured(row Row) (systems []string) {
	for _, system := range t.Systems {
		if len(row.Cells[system].Sample) > 0 {
			systems = append(systems, system)
		}
	}
	return systems
}

func (t Table) panel(out *strings.Builder, row Row, systems []string) {
	unit := row.Unit
	if row.LowerIsBetter {
		unit += ", less is better"
	}
	fmt.Fprintf(out, "<text y=\"12\"><tspan font-weight=\"600\">%s</tspan> <tspan fill=\"#59636e\">(%s)</tspan></text>\n",
		html.EscapeString(row.Title), html.EscapeString(unit))
	var greatest float64
	for _, system := range systems {
		_, high := row.Cells[system].Sample.Range()
		greatest = max(greatest, high)
	}
	length := func(v float64) float64 {
		if v <= 0 {
			return 0
		}
		return v / greatest * barWidth
	}
	for i, system := range systems {
		sample, y, colour := row.Cells[system].Sample, (i+1)*lineHeight+2, "#b6bfc9"
		if system == t.Systems[0] {
			colour = "#2f81f7"
		}
		low, high := sample.Range()
		fmt.Fprintf(out, `<text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`,
			y+11, html.EscapeString(system), labelWidth, y, length(sample.Median()), colour)
		fmt.Fprintf(out, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/><text x="%.1f" y="%d">%s</text>`+"\n",
			labelWidth+length(low), y+7, labelWidth+length(high), labelWidth+length(high)+6, y+11, number(sample.Median()))
	}
}
