package console

import (
	"math"
	"slices"
	"time"

	"github.com/modulith/modulith/registry"
)

const mostBars = 72

// A chart is stacked bars of outcomes a minute. A bar is 1 wide, and the chart 100 high.
type chart struct {
	Bars              []bar
	Top, Half         int // of the scale
	From, Middle, To  time.Time
	Completed, Failed int
}

type bar struct {
	registry.Minute // the sum of its minutes
	Minutes         int

	CompletedY, CompletedHeight float64
	FailedY, FailedHeight       float64
}

func newChart(minutes []registry.Minute) chart {
	c := chart{From: minutes[0].Start, Middle: minutes[len(minutes)/2].Start, To: minutes[len(minutes)-1].Start}
	peak := 1.0
	for group := range slices.Chunk(minutes, (len(minutes)+mostBars-1)/mostBars) {
		b := bar{Minute: registry.Minute{Start: group[0].Start}, Minutes: len(group)}
		for _, m := range group {
			b.Completed += m.Completed
			b.Failed += m.Failed
		}
		c.Completed, c.Failed = c.Completed+b.Completed, c.Failed+b.Failed
		peak = max(peak, float64(b.Completed+b.Failed)/float64(b.Minutes))
		c.Bars = append(c.Bars, b)
	}
	step := max(1, math.Pow(10, math.Floor(math.Log10(peak/2))))
	c.Half = int(math.Ceil(peak/2/step) * step)
	c.Top = 2 * c.Half
	for i := range c.Bars {
		b := &c.Bars[i]
		b.CompletedHeight, b.FailedHeight = c.height(b.Completed, b.Minutes), c.height(b.Failed, b.Minutes)
		b.CompletedY = 100 - b.CompletedHeight
		b.FailedY = b.CompletedY - b.FailedHeight
	}
	return c
}

// height keeps a few failures visible beside many successes.
func (c chart) height(n, minutes int) float64 {
	if n == 0 {
		return 0
	}
	return max(1.5, 100*float64(n)/float64(minutes*c.Top))
}
