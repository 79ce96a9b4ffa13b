package cronspec_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/cronspec"
)

func TestSchedulesMeanTheSameHoweverTheyAreTyped(t *testing.T) {
	from := time.Date(2030, 1, 1, 10, 30, 0, 0, time.UTC)
	for _, spec := range []string{"TZ=UTC 0 * * * *", " cron_tz=UTC   @HOURLY ", "TZ=UTC\t0 0 * * JAN *", "@Every  30M"} {
		schedule, err := cronspec.Parse(spec)
		require.NoError(t, err, spec)
		require.Equal(t, from.Add(30*time.Minute), schedule.Next(from), spec)
	}
}

func TestAnIntervalDoesNotStartAfreshWithTheProcess(t *testing.T) {
	schedule, err := cronspec.Parse("@every 24h")
	require.NoError(t, err)
	midnight := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	require.Equal(t, midnight, schedule.Next(midnight.Add(-time.Hour)))
}

func TestSchedulesThatWouldPanicOrMisfireAreRefused(t *testing.T) {
	for spec, cause := range map[string]string{
		"TZ=UTC": "names no times", " ": "names no times", "TZ=UTC TZ=UTC": "names no times", "@every 100ms": "whole number",
		"@every -5s": "whole number", "0 0 30 2 *": "never comes", "* * *": "fields", "TZ=Mars/Base * * * * *": `like "Europe/Paris"`,
		"*/90 * * * *": "step of 90", "0 */36 * * *": "step of 36", "0 0 1/45 * *": "step of 45", "*/120 * * * * *": "step of 120",
		"0 0 1 */18 *": "step of 18", "0 0 * * */14": "step of 14", "*-5 * * * *": "range", "0 12 * * ? *": "no year",
		"0 12 ? * MON *": "no year", "0 0 */2 * MON": "either", "0 0 1 * */2": "either", ", * * * * *": "empty", "0 9, * * *": "empty",
		"0 0 * * 8": "above maximum", "0 0 * * 1-5/0": "positive",
	} {
		_, err := cronspec.Parse(spec)
		require.ErrorContains(t, err, cause, spec)
	}
}

func TestAWeekMayEndOnSunday(t *testing.T) {
	for weekdays, want := range map[string]string{
		"7": "Sun", "1,7": "MonSun", "5-7": "FriSatSun", "SAT-SUN": "SatSun", "Mon-Sun/2": "MonWedFriSun", "2-7/2": "TueThuSat",
		"0-7": "MonTueWedThuFriSatSun", "0-sun": "Sun", "SUN-TUE": "MonTueSun", "*/7": "Sun", "?": "MonTueWedThuFriSatSun",
	} {
		monday := time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)
		ticks, _ := timetable(t, "0 9 * * "+weekdays).Latest(7, monday, monday.AddDate(0, 0, 7))
		got := ""
		for _, tick := range ticks {
			got += tick.Format("Mon")
		}
		require.Equal(t, want, got, weekdays)
	}
}

func TestAJobIsNeitherDroppedNorMovedToAnotherDayByAChangeOfTheClocks(t *testing.T) {
	for spec, c := range map[string]struct{ after, want string }{
		"TZ=Europe/Berlin 30 2 * * *":     {"2026-03-28T02:30:00+01:00", "2026-03-29T03:00:00+02:00"},
		"TZ=America/Santiago 0 5 * * SAT": {"2026-09-05T05:00:00-04:00", "2026-09-12T05:00:00-03:00"},
	} {
		schedule, err := cronspec.Parse(spec)
		require.NoError(t, err)
		after, err := time.Parse(time.RFC3339, c.after)
		require.NoError(t, err)
		require.Equal(t, c.want, schedule.Next(after).Format(time.RFC3339), spec)
	}
}
