package kafka_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

func validate(config kafka.Config) error {
	return kafka.Publisher(config).(interface{ Validate() error }).Validate()
}

func TestConfigMistakesNameTheFieldAndHideThePassword(t *testing.T) {
	good := []string{"127.0.0.1:9092"}
	for want, config := range map[string]kafka.Config{
		"Brokers is empty":       {Brokers: []string{" "}},
		"address 2 of Brokers":   {Brokers: []string{"127.0.0.1:9092,localhost"}},
		"no scheme or user":      {Brokers: []string{"kafka://me:hunter2@localhost:9092"}},
		"Timeout is 30ns":        {Brokers: good, Timeout: 30},
		`Mechanism is "SCRAM"`:   {Brokers: good, SASL: kafka.SASL{Mechanism: "SCRAM", User: "me", Password: "hunter2"}},
		`Mechanism is ""`:        {Brokers: good, SASL: kafka.SASL{User: "me", Password: "hunter2"}},
		"both User and Password": {Brokers: good, SASL: kafka.SASL{Mechanism: kafka.Plain, Password: "hunter2"}},
	} {
		err := validate(config)
		require.ErrorIs(t, err, kafka.ErrConfig, want)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.ErrorIs(t, kafka.Publisher(kafka.Config{}).Publish(topic), kafka.ErrConfig)
}

func TestAListOfBrokersWorksAsTypedEvenIfOneIsDown(t *testing.T) {
	r := plainRig(t, 1)
	down, err := broker.Start(t.Context(), broker.Options{Private: true})
	require.NoError(t, err)
	require.NoError(t, down.Stop())
	for range 5 { // sarama shuffles the addresses
		publisher := kafka.Publisher(kafka.Config{Brokers: []string{" " + down.Brokers[0] + ", " + r.Brokers[0] + ",\n"}})
		assert.NoError(t, publisher.Publish(topic, newMessage(t.Context(), "k", "v")))
		require.NoError(t, publisher.Close())
	}
}

// certificates borrows the self-signed pair for 127.0.0.1 that httptest has.
func certificates() (server, client *tls.Config) {
	web := httptest.NewTLSServer(nil)
	defer web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	return &tls.Config{Certificates: web.TLS.Certificates}, &tls.Config{RootCAs: roots}
}

func TestEachMechanismLogsInOverTLS(t *testing.T) {
	serverTLS, clientTLS := certificates()
	for stored, typed := range map[string]kafka.Mechanism{"PLAIN": " plain", "SCRAM-SHA-256": kafka.ScramSHA256, "SCRAM-SHA-512": kafka.ScramSHA512} {
		t.Run(stored, func(t *testing.T) {
			const password = "pa\u00a0ss²"
			config := kafka.Config{TLS: clientTLS, SASL: kafka.SASL{Mechanism: typed, User: "billing", Password: password}}
			r := newRig(t, 1, config, broker.Options{Fake: []kfake.Opt{
				kfake.TLS(serverTLS), kfake.EnableSASL(), kfake.Superuser(stored, "billing", password),
			}})
			require.NoError(t, r.send("k", "v"))

			config.Brokers = r.Brokers
			wrongPassword, untrusted := config, config
			wrongPassword.SASL.Password = "hunter2"
			untrusted.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
			for _, refused := range []kafka.Config{wrongPassword, untrusted} {
				publisher := kafka.Publisher(refused)
				err := publisher.Publish(topic, newMessage(t.Context(), "k", "v"))
				require.Error(t, err)
				t.Log(err)
				assert.False(t, isPermanent(err))
				assert.NotContains(t, err.Error(), "hunter2")
				require.NoError(t, publisher.Close())
			}
			assert.EqualValues(t, 1, r.Fake().PartitionInfo(topic, 0).HighWatermark)
		})
	}
}
