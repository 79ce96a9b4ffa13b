package cronspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// checkFields refuses five or six fields that robfig/cron would read as something that their writer can't have meant.
func checkFields(fields []string) error {
	places := []place{{"second", 60}, {"minute", 60}, {"hour", 24}, {"day", 31}, {"month", 12}, {"weekday", 7}}[6-len(fields):]
	for i, field := range fields {
		for item := range strings.SplitSeq(field, ",") {
			if err := places[i].check(item); err != nil {
				return fmt.Errorf("its %s field %w", places[i].name, err)
			}
		}
	}
	day, weekday := fields[len(fields)-3], fields[len(fields)-1]
	restricts := func(field string) bool { return !slices.Contains([]string{"*", "?", "*/1"}, field) }
	if restricts(day) && restricts(weekday) && (day[0] == '*' || weekday[0] == '*') {
		return errors.New("crons differ on whether a step of * beside a day or weekday means both or either; for either, give a range such as 1-31/2")
	}
	return nil
}

// A place is one of the fields, and how many values it has.
type place struct {
	name   string
	values int
}

func (p place) check(item string) error {
	span, stepText, _ := strings.Cut(item, "/")
	step, _ := strconv.Atoi(stepText) // the parser reports one that is no number
	switch {
	case item == "":
		return errors.New("has an empty item in its list")
	case strings.HasPrefix(span, "*-"), strings.HasPrefix(span, "?-"):
		return fmt.Errorf("has the range %q, which has no beginning", span)
	case span == "?" && p.name != "day" && p.name != "weekday":
		return errors.New("is ?, which is for the day and the weekday; six fields begin with seconds, and have no year")
	case step > p.values:
		return fmt.Errorf("has a step of %d, but starts afresh after %d; use @every for a longer interval", step, p.values)
	}
	return nil
}

var untilSunday = regexp.MustCompile(`^(?:(?:([0-6])|(mon|tue|wed|thu|fri|sat))-(7|sun)(?:/([1-7]))?|7)$`)

// sundayAsZero spells out the weekdays that end on a Sunday, such as 7 and SAT-SUN. robfig/cron's week ends on Saturday.
func sundayAsZero(field string) string {
	var items []string
	for item := range strings.SplitSeq(field, ",") {
		match := untilSunday.FindStringSubmatch(item)
		if match == nil || match[1] == "0" && match[3] == "sun" {
			items = append(items, item)
			continue
		}
		first := 7
		if match[1] != "" {
			first, _ = strconv.Atoi(match[1])
		} else if match[2] != "" {
			first = 1 + strings.Index("montuewedthufrisat", match[2])/3
		}
		step, _ := strconv.Atoi(match[4])
		for day := first; day <= 7; day += max(step, 1) {
			items = append(items, strconv.Itoa(day%7))
		}
	}
	return strings.Join(items, ",")
}
