//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/registry"
)

func TestApacheKafka(t *testing.T) {
	c, server := startKafka(t), startPostgres(t, postgres.Options{})
	db := open(t, server)
	start := func(t *testing.T, to externalize.Externalizer) *shop {
		return newShop(t, db, modulith.Config{Schema: server.Schema(), Externalize: to}).start()
	}

	scenario(t, "kcat reads every key in order", func(t *testing.T) {
		s := start(t, c.watermill(c.topic(t, "ordered")))
		s.publish(steps(100, 0, 20)...)
		s.awaitIncomplete(0, registry.Filter{})

		var got []Step
		for line := range strings.Lines(c.kcat(t, "", "-C", "-t", "ordered", "-e", "-q", "-f", `%k %s\n`)) {
			key, payload, _ := strings.Cut(line, " ")
			var step Step
			require.NoError(t, json.Unmarshal([]byte(payload), &step))
			require.Equal(t, step.Key, key)
			got = append(got, step)
		}
		requireSteps(t, steps(100, 0, 20), got)
	})

	scenario(t, "the Java consumer reads what was sent with SASL", func(t *testing.T) {
		route := c.topic(t, "private")
		login := func(password string) *shop {
			s := start(t, externalize.To(kafka.Publisher(c.login(password)), route))
			s.publish(Step{Key: "clé", N: len(password)})
			return s
		}
		login("mistyped").awaitError(registry.Filter{}, "Authentication failed")

		s := login(c.password)
		s.awaitIncomplete(0, registry.Filter{})
		sent, _, err := s.Archive().List(t.Context(), registry.Filter{}, registry.Page{})
		require.NoError(t, err)
		output := run(t, "", c.java("org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", c.address, "--topic", "private",
			"--from-beginning", "--max-messages", "1", "--formatter-property", "print.key=true", "--formatter-property", "print.headers=true")...)
		headers, record, _ := strings.Cut(output, "\t")
		require.Equal(t, "clé\t"+`{"key":"clé","n":26}`+"\n", record)
		require.Subset(t, strings.Split(headers, ","),
			[]string{"id:" + sent[0].EventID.String(), "event-name:shop.Step", "event-version:1", "content-type:application/json"})
	})

	scenario(t, "keys go where the Java producer puts them", func(t *testing.T) {
		c.topic(t, "from-java")
		var events []Step
		var lines strings.Builder
		for i := range 400 {
			key := fmt.Sprint(strings.Repeat([]string{"x", "é", "日", "🧾"}[i%4], i%7), i)
			events = append(events, Step{Key: key}, Step{})
			fmt.Fprintf(&lines, "%s\t{}\n", key)
		}
		start(t, c.watermill(c.topic(t, "from-go"))).publish(events...)
		run(t, lines.String(), c.java("org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", c.address, "--topic", "from-java",
			"--reader-property", "parse.key=true")...)

		partitions := func(topic string, n int) (keyed map[string]int32, keyless map[int32]bool) {
			keyed, keyless = map[string]int32{}, map[int32]bool{}
			for _, record := range c.read(t, topic, n) {
				if record.Key == nil {
					keyless[record.Partition] = true
				} else {
					keyed[string(record.Key)] = record.Partition
				}
			}
			return keyed, keyless
		}
		java, _ := partitions("from-java", 400)
		ours, keyless := partitions("from-go", 800)
		require.Len(t, java, 400)
		require.Equal(t, java, ours)
		require.Len(t, keyless, 6)
	})

	scenario(t, "an oversized record goes dead and holds only its key", func(t *testing.T) {
		s := start(t, c.watermill(c.topic(t, "limited")))
		others := append(steps(20, 0, 5), Step{Key: "large", Note: strings.Repeat("x", 1_000_000)})
		s.publish(slices.Concat([]Step{{Key: "huge", Note: strings.Repeat("x", 2<<20)}, {Key: "huge", N: 1}}, others)...)

		refused := s.awaitIncomplete(1, dead())[0]
		require.Equal(t, "huge", refused.Key)
		require.Contains(t, refused.LastError, "too large")
		s.awaitIncomplete(2, registry.Filter{})
		requireSteps(t, others, stepsOf(t, c.read(t, "limited", len(others))))
	})

	scenario(t, "a missing topic waits while another flows", func(t *testing.T) {
		s := start(t, c.watermill(c.topic(t, "early"), externalize.Route[Step]{Topic: "late"}))
		s.publish(steps(5, 0, 4)...)
		requireSteps(t, steps(5, 0, 4), stepsOf(t, c.read(t, "early", 20)))
		s.awaitError(registry.Filter{Listener: "externalize.late"}, "does not exist")

		c.topic(t, "late")
		s.awaitIncomplete(0, registry.Filter{})
		requireSteps(t, steps(5, 0, 4), stepsOf(t, c.read(t, "late", 20)))
	})

	scenario(t, "the inbox applies each event once", func(t *testing.T) {
		s := newShop(t, db, modulith.Config{Schema: server.Schema(), Externalize: c.watermill(c.topic(t, "received")), Propagator: tenant{}}).start()
		testInbox(t, c, s, "received", c.login(c.password))
	})
}

// scenario runs a subtest beside its siblings.
func scenario(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// awaitError waits until the error of a matching publication holds a text.
func (s *shop) awaitError(filter registry.Filter, text string) {
	s.t.Helper()
	await(s.t, "an attempt has failed with "+text, func() bool {
		rows, _, err := s.Registry().List(s.t.Context(), filter, registry.Page{})
		require.NoError(s.t, err)
		return slices.ContainsFunc(rows, func(row registry.Publication) bool { return strings.Contains(row.LastError, text) })
	})
}
