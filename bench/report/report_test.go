package report

import (
	"encoding/xml"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMedianIsTheMiddleValueOrTheMeanOfTheMiddleTwo(t *testing.T) {
	sample := Sample{900, 1, 5}
	assert.InDelta(t, 5, sample.Median(), 0)
	assert.Equal(t, Sample{900, 1, 5}, sample, "the sample keeps its order")
	assert.InDelta(t, 6, Sample{900, 1, 5, 7}.Median(), 0)
	assert.True(t, math.IsNaN(Sample{}.Median()))
}

func TestAPercentileIsTheNearestRank(t *testing.T) {
	var sample Sample
	for v := 300; v > 0; v-- {
		sample = append(sample, float64(v))
	}
	for p, want := range map[int]float64{0: 1, 50: 150, 99: 297, 100: 300} {
		assert.InDelta(t, want, sample.Percentile(p), 0, "p%d", p)
	}
	assert.InDelta(t, 3, Sample{1, 2, 3}.Percentile(99), 0)
}

func TestAGoalIsJudgedAgainstTheBestOfTheOthers(t *testing.T) {
	others := []Sample{{10}, {30, 20, 1}}
	assert.Equal(t, Check{Ratio: 3, Verdict: Met}, Compare("", Sample{60}, others, 3, false))
	assert.Equal(t, Check{Ratio: 2.5, Verdict: Missed}, Compare("", Sample{50}, others, 3, false))
	assert.Equal(t, Check{Ratio: 2, Verdict: Met}, Compare("", Sample{5}, others, 1.5, true))
	assert.Equal(t, Check{Ratio: 1.25, Verdict: Missed}, Compare("", Sample{8}, others, 1.5, true))
}

func TestAGoalIsNeverMetWhileAFigureIsMissing(t *testing.T) {
	assert.Equal(t, Open, Compare("", Sample{60}, []Sample{{10}, nil}, 3, false).Verdict)
	assert.Equal(t, Missed, Compare("", Sample{20}, []Sample{{10}, nil}, 3, false).Verdict)
	assert.Equal(t, Open, Compare("", nil, []Sample{{10}}, 3, false).Verdict)
	assert.Equal(t, Open, AtMost("", nil, 100).Verdict)
}

func TestALimitIsJudgedByTheMedian(t *testing.T) {
	assert.Equal(t, Met, AtMost("", Sample{1, 100, 900}, 100).Verdict)
	assert.Equal(t, Missed, AtMost("", Sample{1, 101, 900}, 100).Verdict)
}

func TestNumbersHaveThreeSignificantDigits(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.01234: "0.0123", 2.5: "2.5", 999.9: "1,000", 111499: "111,000", 2e6: "2,000,000", -1234: "-1,230"} {
		assert.Equal(t, want, number(v))
	}
}

func example() Table {
	return Table{
		Systems: []string{"us", "a", "b"},
		Rows: []Row{{
			Title: "<Drain>", Unit: "events/s",
			Cells:  map[string]Cell{"us": {Sample: Sample{2999, 2000, 4000}}, "a": {Sample: Sample{1000}, Borrowed: true}, "b": {Failed: true}},
			Checks: []Check{{"3x best", 2.999, Missed}, {"small", math.NaN(), Met}},
		}},
		Notes: []string{"A note."},
	}
}

func TestTheTableHasALineForEachGoalAndRoundsRatiosDown(t *testing.T) {
	assert.Equal(t, `| Workload          | us                  | a              | b      | Ratio | Goal    | Result |
|-------------------|---------------------|----------------|--------|-------|---------|--------|
| <Drain>, events/s | 3,000 (2,000–4,000) | 1,000 (once) † | FAILED | 2.99  | 3x best | MISSED |
|                   |                     |                |        |       | small   | met    |

- A note.
`, example().Markdown())
}

func TestTheChartDrawsBarsInProportion(t *testing.T) {
	var chart struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(example().SVG()), &chart))
	require.Len(t, chart.Bars, 2)
	assert.InDelta(t, 3, chart.Bars[0].Width/chart.Bars[1].Width, 0.01)
}
