package cronspec_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/cronspec"
)

func timetable(t *testing.T, spec string) *cronspec.Timetable {
	t.Helper()
	table, err := cronspec.ParseTimetable(spec)
	require.NoError(t, err)
	return table
}

func TestTicksCrossAChangeOfTheClocks(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		want []string // the first is where to begin
	}{
		"a skipped time fires at the change": {"TZ=Europe/Berlin 30 2 * * *",
			[]string{"2026-03-28T02:30:00+01:00", "2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"}},
		"a repeated time fires the first time": {"TZ=Europe/Berlin 30 2 * * *",
			[]string{"2026-10-24T02:30:00+02:00", "2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"}},
		"an hourly schedule fires in both repeated hours": {"TZ=Europe/Berlin 30 * * * *",
			[]string{"2026-10-25T01:30:00+02:00", "2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"}},
		"a skipped midnight still begins its day": {"TZ=America/Santiago @daily",
			[]string{"2026-09-05T00:00:00-04:00", "2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"}},
		"no zone is UTC": {"0 0 29 2 *",
			[]string{"2026-01-01T00:00:00+09:00", "2028-02-29T00:00:00Z", "2032-02-29T00:00:00Z"}},
		"an interval does not depend on who asks when": {"@every 15m",
			[]string{"2026-01-01T10:07:13Z", "2026-01-01T10:15:00Z", "2026-01-01T10:30:00Z"}},
		"the last day of a far leap year": {"TZ=Europe/Berlin 0 12 * * *",
			[]string{"2040-12-30T12:00:00+01:00", "2040-12-31T12:00:00+01:00", "2041-01-01T12:00:00+01:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			at, err := time.Parse(time.RFC3339, c.want[0])
			require.NoError(t, err)
			for _, want := range c.want[1:] {
				at = timetable(t, c.spec).Next(at)
				require.Equal(t, want, at.Format(time.RFC3339))
			}
		})
	}
}

// The model watches a wall clock minute by minute, and fires when that first reaches or passes a named time.
func TestAFixedTimeFiresWhenTheWallClockFirstReachesIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll", "Europe/Dublin"}
	for range 300 {
		hours, minute := [2]int{random.IntN(4), (22 + random.IntN(6)) % 24}, 15*random.IntN(4)
		spec := fmt.Sprintf("TZ=%s %d %d,%d * * *", zones[random.IntN(len(zones))], minute, hours[0], hours[1])
		table := timetable(t, spec)
		_, change := time.Date(2024+random.IntN(20), time.Month(2+6*random.IntN(2)), 1, 0, 0, 0, 0, table.Zone).ZoneBounds()
		wall := func(t time.Time) time.Time {
			return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
		}
		begin := change.Add(-30 * time.Hour)
		reached, asked := wall(begin), []time.Time{begin}
		for now := begin; now.Before(change.Add(30 * time.Hour)); {
			now = now.Add(time.Minute)
			fires := false
			for reached.Before(wall(now)) {
				reached = reached.Add(time.Minute)
				fires = fires || reached.Minute() == minute && (reached.Hour() == hours[0] || reached.Hour() == hours[1])
			}
			if fires {
				for _, at := range asked {
					require.Equal(t, now.UTC(), table.Next(at).UTC(), "%s after %v", spec, at)
				}
				asked = nil
			}
			if fires || now.Minute()%20 == 0 {
				asked = append(asked, now)
			}
		}
	}
}

func TestLatestKeepsTheNewestTicksHoweverLongTheGap(t *testing.T) {
	now := time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)
	ticks, more := timetable(t, "* * * * * *").Latest(2, now.AddDate(-50, 0, 0), now)
	require.Equal(t, []time.Time{now.Add(-time.Second), now}, ticks)
	require.True(t, more)

	ticks, more = timetable(t, "@monthly").Latest(2, now.AddDate(0, -2, 0), now)
	require.Equal(t, []time.Time{now.AddDate(0, -1, 0), now}, ticks)
	require.False(t, more)
}
