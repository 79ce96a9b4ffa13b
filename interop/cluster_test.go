//go:build interop

package interop

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

// A cluster is one node of Apache Kafka in KRaft mode, which creates no topic on demand.
type cluster struct {
	*broker.Server
	jars                  string
	address               string
	saslAddress, password string // for the user "shop"
}

const brokerSettings = `
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[3]s
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://%[1]s,SASL_PLAINTEXT://%[2]s,CONTROLLER://%[3]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
log.dirs=%[4]s
log.cleaner.dedupe.buffer.size=4000000
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=180000
initial.broker.registration.timeout.ms=180000
`

func startKafka(t *testing.T) *cluster {
	c := &cluster{jars: jars(t, "kafka"), address: freeAddress(t), saslAddress: freeAddress(t), password: rand.Text()}
	settings := file(t, brokerSettings, c.address, c.saslAddress, freeAddress(t), t.TempDir())
	run(t, "", c.java("kafka.tools.StorageTool", "format", "--config", settings, "--cluster-id", "modulithInteropTests0A",
		"--add-scram", "SCRAM-SHA-512=[name=shop,password="+c.password+"]")...)
	serve(t, c.address, c.java("kafka.Kafka", settings)...)
	t.Setenv("KAFKA_BROKERS", c.address)
	await(t, "Kafka answers", func() bool {
		var err error
		c.Server, err = broker.Start(t.Context(), broker.Options{})
		return err == nil && c.CreateTopic(t.Context(), "ready", 1) == nil
	})
	return c
}

// java returns the command line of a small JVM that starts quickly.
func (c *cluster) java(classAndArgs ...string) []string {
	return append([]string{
		"java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(c.jars, "jars", "*"),
	}, classAndArgs...)
}

// kcat runs that client on the cluster. By itself it would wait only 5 s for the broker.
func (c *cluster) kcat(t *testing.T, input string, args ...string) string {
	t.Helper()
	return run(t, input, append([]string{"kcat", "-b", c.address, "-m", fmt.Sprint(patience.Seconds())}, args...)...)
}

// topic creates a topic of six partitions, and returns the route of every step to it.
func (c *cluster) topic(t *testing.T, name string) externalize.Route[Step] {
	require.NoError(t, c.CreateTopic(t.Context(), name, 6))
	return externalize.Route[Step]{Topic: name}
}

func (c *cluster) watermill(routes ...externalize.AnyRoute) externalize.Externalizer {
	return externalize.To(kafka.Publisher(kafka.Config{Brokers: c.Brokers, Timeout: patience}), routes...)
}

func (c *cluster) login(password string) kafka.Config {
	return kafka.Config{Brokers: []string{c.saslAddress}, Timeout: patience, SASL: kafka.SASL{Mechanism: kafka.ScramSHA512, User: "shop", Password: password}}
}

// read returns at least n records from the start of a topic.
func (c *cluster) read(t *testing.T, topic string, n int) []broker.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return must(c.Read(ctx, topic, n))(t)
}

// stepsOf decodes records, and drops repeats by their id as a consumer does.
func stepsOf(t *testing.T, records []broker.Record) (all []Step) {
	seen := map[string]bool{}
	for _, record := range records {
		if id := record.Headers[externalize.HeaderID]; !seen[id] {
			var step Step
			require.NoError(t, json.Unmarshal(record.Value, &step))
			seen[id], all = true, append(all, step)
		}
	}
	return all
}
