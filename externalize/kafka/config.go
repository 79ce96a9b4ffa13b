package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

// ErrConfig marks a mistake in a [Config].
var ErrConfig = errors.New("invalid Kafka configuration")

// Config says how to reach a Kafka cluster. Only Brokers is required.
type Config struct {
	// Brokers are "host:port" addresses to bootstrap from. An entry may be a
	// comma-separated list, as environment variables hold them.
	Brokers []string
	// TLS, if not nil, encrypts the connections. An empty tls.Config trusts
	// the system's certificate authorities.
	TLS *tls.Config
	// SASL, if not zero, logs in to the brokers.
	SASL SASL
	// ClientID names the application in the brokers' logs and quotas.
	// The default is "modulith".
	ClientID string
	// Timeout bounds one send, including the wait for a connection.
	// The default is 30 seconds.
	Timeout time.Duration
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, 30*time.Second) }

func (c Config) addresses() []string {
	return strings.FieldsFunc(strings.Join(c.Brokers, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// validate returns every mistake, without a look at the network.
func (c Config) validate() error {
	var errs []error
	if len(c.addresses()) == 0 {
		errs = append(errs, fmt.Errorf(`%w: Brokers is empty; give at least one "host:port"`, ErrConfig))
	}
	for i, address := range c.addresses() {
		if !isHostPort(address) { // the error leaves it out: it may be a URL with a password
			errs = append(errs, fmt.Errorf(`%w: address %d of Brokers must be "host:port", with no scheme or user`, ErrConfig, i+1))
		}
	}
	if c.Timeout != 0 && c.Timeout < time.Millisecond {
		errs = append(errs, fmt.Errorf("%w: Timeout is %v; give a duration such as 30*time.Second", ErrConfig, c.Timeout))
	}
	if err := errors.Join(append(errs, c.SASL.validate())...); err != nil {
		return err
	}
	if err := c.sarama().Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return nil
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, "/@") {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

// sarama returns the settings that every connection to the cluster shares.
func (c Config) sarama() *sarama.Config {
	s := sarama.NewConfig()
	s.ClientID = cmp.Or(c.ClientID, "modulith")
	s.MetricRegistry = noMetrics{metrics.NewRegistry()}
	s.Net.DialTimeout, s.Net.ReadTimeout, s.Net.WriteTimeout = c.timeout(), c.timeout(), c.timeout()
	s.Net.TLS.Enable, s.Net.TLS.Config = c.TLS != nil, c.TLS
	s.Metadata.RefreshFrequency = 5 * time.Minute // new partitions are seen as soon as Java clients see them
	c.SASL.apply(s)
	return s
}

// noMetrics spares each request sarama's histograms, which nothing reads, and
// the process their ticker goroutine, which nothing can stop.
type noMetrics struct{ metrics.Registry }

func (r noMetrics) GetOrRegister(name string, metric any) any {
	switch metric.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	default:
		return r.Registry.GetOrRegister(name, metric)
	}
}
