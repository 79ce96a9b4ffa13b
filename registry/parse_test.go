package registry_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/registry"
)

const day = 24 * time.Hour

func TestAFilterIsReadAsPeopleTypeIt(t *testing.T) {
	event := uuid.New()
	filter, err := registry.ParseFilter(registry.FilterText{
		Listener: " a.b ", Event: "\t", Key: " k", EventID: " " + strings.ToUpper(event.String()),
		IDs: []string{"1, #2", " 3 4", ""}, States: []string{"Dead,FAILED "}, OlderThan: " 2  Weeks ",
	})
	require.NoError(t, err)
	require.Equal(t, registry.Filter{
		Listener: "a.b", Key: " k", EventID: event, IDs: []int64{1, 2, 3, 4}, States: []registry.State{registry.Dead, registry.Failed}, OlderThan: 14 * day,
	}, filter)

	filter, err = registry.ParseFilter(registry.FilterText{IDs: []string{""}, States: []string{" "}})
	require.NoError(t, err)
	require.Zero(t, filter)

	for _, text := range []registry.FilterText{
		{IDs: []string{"0"}}, {IDs: []string{","}}, {IDs: []string{event.String()}}, {States: []string{"done"}}, {EventID: "7"}, {EventID: uuid.Nil.String()},
	} {
		_, err := registry.ParseFilter(text)
		require.ErrorIs(t, err, registry.ErrBadFilter, text)
	}
}

func TestAgesAndTimesHaveManySpellings(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0: {"0", "0s"}, 7 * day: {"7d", "7D", "1 week", "7 days ago"}, 90 * time.Minute: {"90m", "1.5h", "1h 30min", "1 hour and 30 minutes"},
		36 * time.Hour: {"1d12h", "1 day, 12 hours"},
	} {
		for _, typed := range spellings {
			filter, err := registry.ParseFilter(registry.FilterText{OlderThan: typed})
			require.NoError(t, err)
			require.Equal(t, registry.Filter{OlderThan: want}, filter, typed)
		}
	}
	midnight := time.Date(2026, 3, 25, 0, 0, 0, 0, time.UTC)
	for want, spellings := range map[time.Time][]string{
		midnight: {"2026-03-25", "2026/3/25", "25.03.2026", "3/25/2026", "25 mar 2026", "March 25, 2026"},
		midnight.Add(14*time.Hour + 30*time.Minute): {
			"2026-03-25 14:30", "2026-03-25t14:30:00z", "2026-03-25T15:30:00+01:00", "2026-03-25 15:30:00.000+01", "2026-03-25 14:30 UTC",
			"25 March 2026 2:30 pm", "2026-03-25 14:30:00 +0000 UTC",
		},
	} {
		for _, typed := range spellings {
			filter, err := registry.ParseFilter(registry.FilterText{OlderThan: typed})
			require.NoError(t, err)
			require.Equal(t, registry.Filter{Before: want}, filter, typed)
		}
	}
}

func TestAnUnclearAgeOrTimeIsRefusedWithTheCause(t *testing.T) {
	for typed, cause := range map[string]string{
		"7": "units", "6M": "minutes or months", "2 months": "units", "-1d": "positive", "1,5h": "units", "soon": "number and a unit", "999999d": "too long",
		"03/04/2026": "ambiguous", "25/03/26": "ambiguous", "2026-02-30": "can't be read", "2026-03-25 14:30 CST": "can't be read", "0001-01-01": "can't be read",
	} {
		_, err := registry.ParseFilter(registry.FilterText{OlderThan: typed})
		require.ErrorIs(t, err, registry.ErrBadFilter, typed)
		require.ErrorContains(t, err, cause)
	}
}

func TestAnAgeIsTheSumOfItsParts(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	units := []time.Duration{time.Second, time.Minute, time.Hour, day, 7 * day}
	names := [][]string{{"s", "SEC", "seconds"}, {"m", "Min", "minutes"}, {"h", "H", "hours"}, {"d", "Day", "days"}, {"w", "wk", "WEEKS"}}
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]string{"", " ", "  "})
		var typed string
		var want time.Duration
		for _, unit := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 4).Draw(t, "units") {
			n := rapid.IntRange(0, 500).Draw(t, "n")
			typed += fmt.Sprintf("%d%s%s%s", n, space.Draw(t, "gap"), rapid.SampledFrom(names[unit]).Draw(t, "name"), space.Draw(t, "gap"))
			want += time.Duration(n) * units[unit]
		}
		got, err := registry.ParseAge(typed)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
