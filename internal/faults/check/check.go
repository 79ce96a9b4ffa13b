// Package check judges a run of the fault suite. It imports nothing from the
// library and reads none of its tables: its evidence is what the application
// wrote to tables and a file of its own, and what Kafka holds.
package check

import (
	"fmt"
	"slices"
	"strings"
)

// Event is an event as the application made it.
type Event struct {
	Token int64  `json:"token"` // unique, also among events that were rolled back
	Key   string `json:"key"`   // empty for none
	Seq   int64  `json:"seq"`   // its place in its key, from 1 and without gaps
}

// A Sighting is one arrival of an event.
type Sighting struct {
	Event
	Identity string // what every repeat must share, such as the event's id
}

// Kind is a way to break a guarantee.
type Kind string

// The kinds of violation.
const (
	Lost       Kind = "lost"
	Phantom    Kind = "delivered without a commit"
	Altered    Kind = "altered"
	Repeated   Kind = "applied twice"
	Disordered Kind = "out of order"
	Unrepeated Kind = "completed by a dead process"
)

// Verdict is what arrived at one destination.
type Verdict struct {
	Destination      string
	Arrived, Repeats int
	Violations       map[Kind][]int64 // the tokens
}

// Judge compares sightings, in the order of their arrival, with the committed
// events. A repeat may come at any time unless once is set, but an event's first
// arrival must follow that of the one before it in its key.
func Judge(destination string, committed map[int64]Event, sightings []Sighting, once bool) Verdict {
	v := Verdict{Destination: destination, Violations: map[Kind][]int64{}}
	identities, latest := make(map[int64]string, len(committed)), map[string]int64{}
	for _, s := range sightings {
		original, isCommitted := committed[s.Token]
		identity, isRepeat := identities[s.Token]
		switch {
		case !isCommitted:
			v.add(Phantom, s.Token)
			continue
		case s.Event != original || isRepeat && identity != s.Identity:
			v.add(Altered, s.Token)
		case isRepeat && once:
			v.add(Repeated, s.Token)
		case !isRepeat && s.Key != "" && s.Seq < latest[s.Key]:
			v.add(Disordered, s.Token)
		}
		if isRepeat {
			v.Repeats++
		} else {
			identities[s.Token], latest[s.Key] = s.Identity, max(latest[s.Key], s.Seq)
		}
	}
	for token := range committed {
		if _, arrived := identities[token]; !arrived {
			v.add(Lost, token)
		}
	}
	v.Arrived = len(identities)
	return v
}

func (v Verdict) add(kind Kind, token int64) { v.Violations[kind] = append(v.Violations[kind], token) }

// Report is the verdict on a run.
type Report struct {
	Committed int
	Verdicts  []Verdict
}

// Count returns how many violations of these kinds there were, or of any kind.
func (r Report) Count(kinds ...Kind) (n int) {
	for _, v := range r.Verdicts {
		for kind, tokens := range v.Violations {
			if kinds == nil || slices.Contains(kinds, kind) {
				n += len(tokens)
			}
		}
	}
	return n
}

func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d events committed, %d lost, %d violations in all", r.Committed, r.Count(Lost), r.Count())
	for _, v := range r.Verdicts {
		fmt.Fprintf(&b, "\n  %-9s %8d arrived, %5d repeats", v.Destination, v.Arrived, v.Repeats)
		for kind, tokens := range v.Violations {
			fmt.Fprintf(&b, ", %d %s (such as token %d)", len(tokens), kind, tokens[0])
		}
	}
	return b.String()
}
