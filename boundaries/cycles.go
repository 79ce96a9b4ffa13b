package boundaries

import (
	"fmt"
	"slices"
	"strings"
)

// checkCycles reports one cycle for each knot of modules that all reach each
// other. Listing every cycle could take exponential time, and nobody would read it.
func checkCycles(imports []crossing) []Violation {
	g := graph{out: map[*module][]crossing{}, in: map[*module][]*module{}}
	for _, c := range imports {
		if c.to.isEvents() {
			continue
		}
		if len(g.out[c.from]) == 0 {
			g.importers = append(g.importers, c.from)
		}
		g.out[c.from] = append(g.out[c.from], c)
		g.in[c.to.module] = append(g.in[c.to.module], c.from)
	}

	var violations []Violation
	knots := g.knots()
	for _, m := range g.importers {
		if knots[m] != m {
			continue
		}
		if cycle := g.shortestCycle(m, knots); cycle != nil {
			violations = append(violations, describeCycle(cycle))
		}
	}
	return violations
}

type graph struct {
	importers []*module
	out       map[*module][]crossing
	in        map[*module][]*module
}

// knots maps each module to one member of its strongly connected component,
// by Kosaraju's two passes.
func (g graph) knots() map[*module]*module {
	var finished []*module
	seen := map[*module]bool{}
	var descend func(m *module)
	descend = func(m *module) {
		if seen[m] {
			return
		}
		seen[m] = true
		for _, c := range g.out[m] {
			descend(c.to.module)
		}
		finished = append(finished, m)
	}
	for _, m := range g.importers {
		descend(m)
	}

	knots := map[*module]*module{}
	var gather func(m, first *module)
	gather = func(m, first *module) {
		if knots[m] != nil {
			return
		}
		knots[m] = first
		for _, importer := range g.in[m] {
			gather(importer, first)
		}
	}
	for _, m := range slices.Backward(finished) {
		gather(m, m)
	}
	return knots
}

// shortestCycle returns the imports that lead from start back to it, or nil.
func (g graph) shortestCycle(start *module, knots map[*module]*module) []crossing {
	reachedBy := map[*module]crossing{}
	for queue := []*module{start}; len(queue) > 0; queue = queue[1:] {
		for _, c := range g.out[queue[0]] {
			next := c.to.module
			if next == start {
				cycle := []crossing{c}
				for c.from != start {
					c = reachedBy[c.from]
					cycle = append(cycle, c)
				}
				slices.Reverse(cycle)
				return cycle
			}
			if _, reached := reachedBy[next]; !reached && knots[next] == knots[start] {
				reachedBy[next] = c
				queue = append(queue, next)
			}
		}
	}
	return nil
}

func describeCycle(cycle []crossing) Violation {
	var steps []string
	for _, c := range cycle {
		steps = append(steps, fmt.Sprintf("%q imports %q (%s)", c.from.name, c.to.folder, c.at))
	}
	return cycle[0].at.violates(Cycle, "modules form a cycle: %s; replace one of these imports with an event", strings.Join(steps, ", "))
}
