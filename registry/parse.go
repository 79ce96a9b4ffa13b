package registry

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
)

// FilterText is a filter as a person types it, into flags or a form. An empty
// field selects nothing in particular.
type FilterText struct {
	Listener string
	Event    string
	Key      string
	EventID  string
	// Each item of IDs and States may hold several values, set apart by commas or spaces.
	IDs    []string
	States []string
	// OlderThan is an age as [ParseAge] takes it, a date (2026-03-01, 1 Mar 2026)
	// or a timestamp (2026-03-01 14:30, RFC 3339). Without a zone, it is in UTC.
	OlderThan string
}

// ParseFilter reads what a person typed. Its errors are [ErrBadFilter].
func ParseFilter(text FilterText) (Filter, error) {
	f := Filter{Listener: strings.TrimSpace(text.Listener), Event: strings.TrimSpace(text.Event), Key: text.Key}
	var err error
	if typed := strings.TrimSpace(text.EventID); typed != "" {
		if f.EventID, err = uuid.Parse(typed); err != nil || f.EventID == uuid.Nil {
			return Filter{}, fmt.Errorf("%w: event id %q; give the UUID of an event", ErrBadFilter, typed)
		}
	}
	if f.IDs, err = parseEach(text.IDs, ParseID); err != nil {
		return Filter{}, err
	}
	if f.States, err = parseEach(text.States, search.ParseState); err != nil {
		return Filter{}, err
	}
	if f.OlderThan, f.Before, err = parseAgeOrTime(strings.Join(strings.Fields(text.OlderThan), " ")); err != nil {
		return Filter{}, err
	}
	return f, nil
}

func parseEach[T any](items []string, parse func(string) (T, error)) ([]T, error) {
	var values []T
	for _, item := range items {
		words := strings.FieldsFunc(item, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		if len(words) == 0 && strings.TrimSpace(item) != "" {
			words = []string{item} // a lone comma must not widen the filter
		}
		for _, word := range words {
			value, err := parse(word)
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
	}
	return values, nil
}

// ParseID reads a publication's id, such as 42 or #42.
func ParseID(typed string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(typed), "#"), 10, 64)
	if err != nil || id <= 0 {
		return 0, fmt.Errorf("%w: id %q; a publication's id is a positive whole number, and a UUID is an event id", ErrBadFilter, typed)
	}
	return id, nil
}

var (
	agePart     = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(\pL*)(?:, |\s)*(?i:and\s+)?`)
	numericDate = regexp.MustCompile(`^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b`)
	looksLikeAt = regexp.MustCompile(`\d[/-]\d|\d:\d|\d\.\d+\.\d|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)`)
)

// ParseAge reads an age such as 90m, 7d, 1d12h, 1.5 hours or "2 weeks ago". A
// day is 24 hours. Months and years are refused, because their length varies.
func ParseAge(typed string) (time.Duration, error) {
	bad := func(why string) (time.Duration, error) {
		return 0, fmt.Errorf("%w: age %q %s", ErrBadFilter, typed, why)
	}
	rest := strings.TrimSpace(typed)
	if cut := len(rest) - len(" ago"); cut > 0 && strings.EqualFold(rest[cut:], " ago") {
		rest = rest[:cut]
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		part := agePart.FindStringSubmatch(rest)
		if part == nil {
			return bad("can't be read; give a positive number and a unit, such as 90m, 7d or 2 weeks")
		}
		number, _ := strconv.ParseFloat(part[1], 64) // one that is out of range is infinite, and refused below
		switch unit := ageUnit(part[2]); {
		case part[2] == "M":
			return bad("could mean minutes or months; write m for minutes, or give days")
		case unit == 0 && (number != 0 || part[2] != ""):
			return bad("needs one of the units s, m, h, d and w, such as 30d")
		default:
			total += number * float64(unit)
		}
		rest = rest[len(part[0]):]
	}
	if !(total < math.MaxInt64) {
		return bad("is too long; the most is 290 years")
	}
	return time.Duration(math.Round(total)), nil
}

func ageUnit(name string) time.Duration {
	switch strings.ToLower(name) {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "wk", "wks", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

func parseAgeOrTime(typed string) (age time.Duration, at time.Time, err error) {
	switch {
	case typed == "":
	case looksLikeAt.MatchString(typed):
		at, err = parseTime(typed)
	default:
		age, err = ParseAge(typed)
	}
	return age, at, err
}

func parseTime(typed string) (time.Time, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(typed, ",", " ")), " "))
	if date := numericDate.FindStringSubmatch(text); date != nil {
		day, _ := strconv.Atoi(date[1])
		month, _ := strconv.Atoi(date[2])
		if len(date[3]) == 2 || day <= 12 && month <= 12 && day != month {
			return time.Time{}, fmt.Errorf("%w: date %q is ambiguous about the order of day, month and year; write it as YYYY-MM-DD", ErrBadFilter, typed)
		}
		text = fmt.Sprintf("%s-%d-%d%s", date[3], min(day, month), max(day, month), text[len(date[0]):])
	}
	// No layout takes a zone's abbreviation: they are ambiguous, and Go reads one that it doesn't know as UTC.
	for _, date := range []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2-Jan-2006"} {
		for _, clock := range []string{"", " 15:04", " 15:04:05", "T15:04", "T15:04:05", " 3:04PM", " 3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " Z0700 UTC"} {
				if at, err := time.Parse(date+clock+zone, text); err == nil && !at.IsZero() {
					return at.UTC(), nil
				}
			}
		}
	}
	return time.Time{}, fmt.Errorf("%w: time %q can't be read; write it as 2026-03-01, 2026-03-01 14:30 (UTC) or 2026-03-01T14:30:00+01:00", ErrBadFilter, typed)
}
