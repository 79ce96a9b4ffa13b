package check

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Tables creates the application's own tables. Nothing in them refuses a duplicate.
const Tables = `
CREATE SCHEMA truth;
-- A publisher holds its key's row until it commits, so seq is the order of the commits.
CREATE TABLE truth.account (key text PRIMARY KEY, seq bigint NOT NULL);
-- Written in the same transaction, or savepoint, as the event is published.
CREATE TABLE truth.sent (token bigint NOT NULL, key text NOT NULL, seq bigint NOT NULL);
CREATE TABLE truth.effect (
  n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  process bigint NOT NULL, destination text NOT NULL, token bigint NOT NULL, key text NOT NULL, seq bigint NOT NULL)`

// The destinations of every event, besides the [Batches], and FollowUp, which gets those that [HasFollowUp].
const (
	On       = "On"
	OnTx     = "OnTx"
	Kafka    = "Kafka"
	Inbox    = "inbox"
	FollowUp = "follow-up"
)

// Batches returns the destinations that are OnBatch listeners.
func Batches() []string { return []string{"OnBatch-1", "OnBatch-2", "OnBatch-3", "OnBatch-4"} }

// HasFollowUp reports whether the OnTx listener publishes a second event for this one.
func (e Event) HasFollowUp() bool { return e.Token%8 == 0 }

// A Note is a line of the journal, which all processes append to.
type Note struct {
	Sighting
	// Acknowledged is the id of an event after whose acknowledgement by Kafka the
	// process killed itself. Otherwise the note is a delivery to the On listener.
	Acknowledged string `json:",omitempty"`
}

// Evidence says where to look.
type Evidence struct {
	DB         *sql.DB
	Journal    string
	Brokers    []string
	Topic      string
	Partitions int
}

const seal = "the end"

// Seal ends each partition with a record that is no event.
func (e Evidence) Seal(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(e.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	var seals []*kgo.Record
	for p := range e.Partitions {
		seals = append(seals, &kgo.Record{Topic: e.Topic, Partition: int32(p), Value: []byte(seal)})
	}
	return client.ProduceSync(ctx, seals...).FirstErr()
}

// Report judges a run whose topic is sealed.
func (e Evidence) Report(ctx context.Context) (Report, error) {
	sent, err := e.rows(ctx, `SELECT token, key, seq FROM truth.sent`)
	if err != nil {
		return Report{}, err
	}
	committed := make(map[int64]Event, len(sent))
	for _, s := range sent {
		committed[s.Token] = s.Event
	}
	heard, acknowledged, err := e.journal()
	if err != nil {
		return Report{}, err
	}
	records, err := e.records(ctx)
	if err != nil {
		return Report{}, err
	}
	kafka := Judge(Kafka, committed, records, false)
	kafka.demandRepeats(records, acknowledged)
	report := Report{Committed: len(committed), Verdicts: []Verdict{Judge(On, committed, heard, false), kafka}}
	for _, destination := range append(Batches(), OnTx, Inbox, FollowUp) {
		effects, err := e.rows(ctx, `SELECT token, key, seq FROM truth.effect WHERE destination = $1 ORDER BY n`, destination)
		if err != nil {
			return Report{}, err
		}
		if destination == FollowUp {
			maps.DeleteFunc(committed, func(_ int64, event Event) bool { return !event.HasFollowUp() })
		}
		report.Verdicts = append(report.Verdicts, Judge(destination, committed, effects, true))
	}
	return report, nil
}

// demandRepeats shows that a process died in the window it aimed at: its record must have been sent again.
func (v Verdict) demandRepeats(records []Sighting, acknowledged map[string]bool) {
	copies := map[int64]int{}
	for _, r := range records {
		if id, _, _ := strings.Cut(r.Identity, " "); acknowledged[id] {
			copies[r.Token]++
		}
	}
	for token, n := range copies {
		if n < 2 {
			v.add(Unrepeated, token)
		}
	}
}

func (e Evidence) rows(ctx context.Context, query string, args ...any) (all []Sighting, err error) {
	rows, err := e.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var s Sighting
		if err := rows.Scan(&s.Token, &s.Key, &s.Seq); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, rows.Err()
}

func (e Evidence) journal() (heard []Sighting, acknowledged map[string]bool, err error) {
	text, err := os.ReadFile(e.Journal)
	if err != nil {
		return nil, nil, err
	}
	acknowledged = map[string]bool{}
	for line := range strings.Lines(string(text)) {
		// SIGKILL can cut a write at a page's end. Its handler never returned, and the next note shares its line.
		line = line[max(0, strings.LastIndex(line, "{")):]
		var note Note
		if err := json.Unmarshal([]byte(line), &note); err != nil {
			return nil, nil, fmt.Errorf("journal line %q: %w", line, err)
		} else if note.Acknowledged != "" {
			acknowledged[note.Acknowledged] = true
		} else {
			heard = append(heard, note.Sighting)
		}
	}
	return heard, acknowledged, nil
}

// records reads the topic up to its seals, with a client that the library does not use.
func (e Evidence) records(ctx context.Context) (all []Sighting, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(e.Brokers...), kgo.ConsumeTopics(e.Topic))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	partitionOf := map[string]int32{}
	for sealed := map[int32]bool{}; len(sealed) < e.Partitions; {
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("reading the topic, after %d records: %w", len(all), err)
		}
		for r := range client.PollFetches(ctx).RecordsAll() {
			if string(r.Value) == seal {
				sealed[r.Partition] = true
				continue
			}
			var s Sighting
			if err := json.Unmarshal(r.Value, &s.Event); err != nil {
				return nil, fmt.Errorf("record %d of partition %d: %w", r.Offset, r.Partition, err)
			}
			if p, seen := partitionOf[s.Key]; string(r.Key) != s.Key || seen && s.Key != "" && p != r.Partition {
				return nil, fmt.Errorf("token %d of key %q has the key %q and the partition %d", s.Token, s.Key, r.Key, r.Partition)
			}
			partitionOf[s.Key] = r.Partition
			for _, h := range r.Headers {
				if h.Key == "id" {
					s.Identity = fmt.Sprintf("%s %s", h.Value, r.Value)
				}
			}
			all = append(all, s)
		}
	}
	return all, nil
}
