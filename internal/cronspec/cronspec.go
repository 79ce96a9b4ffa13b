// Package cronspec parses cron schedules, and refuses those that robfig/cron
// would silently change or never fire.
package cronspec

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var errZone = errors.New(`its zone is no known location; write it like "Europe/Paris", and import time/tzdata on a machine without zone files`)

// Parse reads five fields, six with seconds first, or a descriptor such as
// "@hourly" or "@every 30s". "CRON_TZ=Europe/Paris" may stand before them.
//
// The zone is the machine's by default.
func Parse(spec string) (*Timetable, error) {
	schedule, err := parse(strings.Fields(spec))
	if errors.Is(err, errZone) {
		return nil, fmt.Errorf("schedule %q: %w", spec, err)
	} else if err != nil {
		return nil, fmt.Errorf(`schedule %q: %w; write it like "*/5 * * * *" or "@every 30s"`, spec, err)
	}
	t := &Timetable{Zone: time.UTC}
	switch s := schedule.(type) {
	case cron.ConstantDelaySchedule:
		t.every = s.Delay
	case *cron.SpecSchedule:
		t.Zone, t.wall = s.Location, *s
		t.wall.Location = time.UTC
	}
	return t, nil
}

func parse(fields []string) (cron.Schedule, error) {
	zone := ""
	if len(fields) > 0 {
		if name, location, _ := strings.Cut(fields[0], "="); strings.EqualFold(name, "TZ") || strings.EqualFold(name, "CRON_TZ") {
			if _, err := time.LoadLocation(location); err != nil {
				return nil, errZone
			}
			zone, fields = "TZ="+location+" ", fields[1:]
		}
	}
	spec := strings.ToLower(strings.Join(fields, " "))
	if spec == "" || strings.Contains(spec, "=") {
		return nil, errors.New("it names no times")
	}
	if text, ok := strings.CutPrefix(spec, "@every "); ok {
		if d, err := time.ParseDuration(text); err == nil && (d < time.Second || d%time.Second != 0) {
			return nil, errors.New("the interval must be a whole number of seconds")
		}
	}
	if fields := strings.Fields(spec); len(fields) == 5 || len(fields) == 6 {
		if err := checkFields(fields); err != nil {
			return nil, err
		}
		fields[len(fields)-1] = sundayAsZero(fields[len(fields)-1])
		spec = strings.Join(fields, " ")
	}
	const options = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor
	schedule, err := cron.NewParser(options).Parse(zone + spec)
	if err == nil && schedule.Next(time.Now()).IsZero() {
		return nil, errors.New("that date never comes")
	}
	return schedule, err
}
