package report

import (
	"math"
	"slices"
)

// Sample is a set of measurements. The statistics of an empty one are NaN.
type Sample []float64

// Median returns the middle value, or the mean of the middle two.
func (s Sample) Median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Percentile returns the least value that p percent of the sample don't exceed.
func (s Sample) Percentile(p int) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	rank := (p*len(s) + 99) / 100
	return slices.Sorted(slices.Values(s))[max(rank, 1)-1]
}

// Range returns the least and the greatest value.
func (s Sample) Range() (low, high float64) { return s.Percentile(0), s.Percentile(100) }
