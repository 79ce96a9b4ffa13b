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

func TestSchedulesThatWouldPanicOrMisfireAreRefused(t *testing.T) {
	for spec, cause := range map[string]string{
		"TZ=UTC": "names no times", " ": "names no times", "TZ=UTC TZ=UTC": "names no times", "@every 100ms": "whole number",
		"@every -5s": "whole number", "0 0 30 2 *": "never comes", "* * *": "fields", "TZ=Mars/Base * * * * *": `like "Europe/Paris"`,
	} {
		_, err := cronspec.Parse(spec)
		require.ErrorContains(t, err, cause, spec)
	}
}
