package report

import (
	"math"
	"slices"
)

// Verdict says whether a goal holds.
type Verdict string

// The verdicts. A goal is open while a figure that could decide it is missing.
const (
	Met    Verdict = "met"
	Missed Verdict = "MISSED"
	Open   Verdict = "open"
)

// Check is a goal and its outcome.
type Check struct {
	Goal    string
	Ratio   float64 // NaN if there is none
	Verdict Verdict
}

// Compare checks that own is at least factor times as good as the best of the others.
func Compare(goal string, own Sample, others []Sample, factor float64, lowerIsBetter bool) Check {
	var ratios []float64
	for _, other := range others {
		switch {
		case len(own) == 0 || len(other) == 0:
		case lowerIsBetter:
			ratios = append(ratios, other.Median()/own.Median())
		default:
			ratios = append(ratios, own.Median()/other.Median())
		}
	}
	if len(ratios) == 0 {
		return Check{Goal: goal, Ratio: math.NaN(), Verdict: Open}
	}
	check := Check{Goal: goal, Ratio: slices.Min(ratios), Verdict: Missed}
	if check.Ratio >= factor {
		check.Verdict = Met
		if len(ratios) < len(others) {
			check.Verdict = Open
		}
	}
	return check
}

// AtMost checks that own stays within a limit.
func AtMost(goal string, own Sample, limit float64) Check {
	check := Check{Goal: goal, Ratio: math.NaN(), Verdict: Missed}
	switch {
	case len(own) == 0:
		check.Verdict = Open
	case own.Median() <= limit:
		check.Verdict = Met
	}
	return check
}
