package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// The template draws boxes 280 wide and 28 high, in two columns of a diagram 800 wide.
const (
	rowHeight   = 36
	leftEdge    = 281
	rightColumn = 519
	// Past so many arrows, they are drawn faintly until the pointer picks a box.
	mostPlainArrows = 40
)

type node struct {
	Name, Kind, Link string
	Stuck            int // failed or dead publications
}

func byName(a, b node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind)) }

type arrow struct{ from, to node }

// A diagram is two columns of boxes, with arrows from left to right.
type diagram struct {
	Boxes  []box
	Height int
	Dense  bool
}

type box struct {
	node
	X, Y   int
	Arrows []string // SVG paths of those that start or end here
	Peers  []string // the names at their other ends
}

// Source reports whether the box is in the left column.
func (b box) Source() bool { return b.X < rightColumn }

func newDiagram(arrows []arrow) diagram {
	arrows = slices.Compact(slices.SortedFunc(slices.Values(arrows), func(a, b arrow) int {
		return cmp.Or(byName(a.from, b.from), byName(a.to, b.to))
	}))

	var left, right []node
	sources := map[node][]int{}
	for _, a := range arrows {
		if len(left) == 0 || left[len(left)-1] != a.from {
			left = append(left, a.from)
		}
		if sources[a.to] == nil {
			right = append(right, a.to)
		}
		sources[a.to] = append(sources[a.to], len(left)-1)
	}
	// Targets in the order of the middle of their sources make few arrows cross.
	middle := func(n node) int { return sources[n][0] + sources[n][len(sources[n])-1] }
	slices.SortStableFunc(right, func(a, b node) int { return cmp.Compare(middle(a), middle(b)) })

	d := diagram{Height: rowHeight * max(len(left), len(right)), Dense: len(arrows) > mostPlainArrows}
	d.place(left, 1)
	d.place(right, rightColumn)
	for i, target := range right {
		to := &d.Boxes[len(left)+i]
		for _, source := range sources[target] {
			from := &d.Boxes[source]
			path := fmt.Sprintf("M%d %dC400 %[2]d 400 %d %d %[3]dm-6-4l6 4-6 4", leftEdge, from.Y, to.Y, rightColumn-2)
			from.Arrows, from.Peers = append(from.Arrows, path), append(from.Peers, to.Name)
			to.Arrows, to.Peers = append(to.Arrows, path), append(to.Peers, from.Name)
		}
	}
	return d
}

// place spreads a column over the diagram's height. Y is the middle of a box.
func (d *diagram) place(column []node, x int) {
	for i, n := range column {
		d.Boxes = append(d.Boxes, box{node: n, X: x, Y: d.Height * (2*i + 1) / (2 * len(column))})
	}
}

// A matrix counts arrows, with a row for each source and a column for each target.
type matrix struct {
	Rows, Columns []node
	counts        map[arrow]int
}

func newMatrix(arrows []arrow) matrix {
	rows, columns, counts := map[node]bool{}, map[node]bool{}, map[arrow]int{}
	for _, a := range arrows {
		rows[a.from], columns[a.to] = true, true
		counts[a]++
	}
	return matrix{slices.SortedFunc(maps.Keys(rows), byName), slices.SortedFunc(maps.Keys(columns), byName), counts}
}

// Count returns the number of arrows from one node to another.
func (m matrix) Count(from, to node) int { return m.counts[arrow{from, to}] }
