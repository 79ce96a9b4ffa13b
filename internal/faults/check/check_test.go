package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachKindOfViolationIsFound(t *testing.T) {
	a, b, loose := Sighting{Event{1, "k", 1}, "a"}, Sighting{Event{2, "k", 2}, "b"}, Sighting{Event{3, "", 1}, "c"}
	committed := map[int64]Event{1: a.Event, 2: b.Event, 3: loose.Event}
	type found = map[Kind][]int64
	for name, c := range map[string]struct {
		sightings []Sighting
		once      bool
		want      found
	}{
		"all is well":           {[]Sighting{loose, a, b}, true, found{}},
		"a late repeat":         {[]Sighting{a, b, a, loose}, false, found{}},
		"a second effect":       {[]Sighting{a, b, a, loose}, true, found{Repeated: {1}}},
		"a loss":                {[]Sighting{a, loose}, false, found{Lost: {2}}},
		"a rolled-back event":   {[]Sighting{a, b, loose, {Event{4, "k", 3}, "d"}}, false, found{Phantom: {4}}},
		"an overtaking":         {[]Sighting{b, a, b, loose}, false, found{Disordered: {1}}},
		"a repeat with new id":  {[]Sighting{a, b, loose, {a.Event, "z"}}, false, found{Altered: {1}}},
		"a value that is wrong": {[]Sighting{a, b, {Event{3, "", 9}, "c"}}, false, found{Altered: {3}}},
	} {
		assert.Equal(t, c.want, Judge("x", committed, c.sightings, c.once).Violations, name)
	}
}

func TestARecordWhoseSenderDiedMustComeTwice(t *testing.T) {
	a, b := Sighting{Event{Token: 1}, "a bytes"}, Sighting{Event{Token: 2}, "b bytes"}
	v := Verdict{Violations: map[Kind][]int64{}}
	v.demandRepeats([]Sighting{a, b, a}, map[string]bool{"a": true, "b": true})
	assert.Equal(t, map[Kind][]int64{Unrepeated: {2}}, v.Violations)
}
