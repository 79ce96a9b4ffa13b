package kafka

import (
	"fmt"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

// Mechanism is a way to log in to Kafka. Case and surrounding spaces don't matter.
type Mechanism string

// The mechanisms, spelled as in Kafka's sasl.mechanism setting.
const (
	Plain       Mechanism = "PLAIN" // sends the password as it is: use it with TLS
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

// SASL is a login. All three fields are required.
type SASL struct {
	Mechanism      Mechanism
	User, Password string
}

func (s SASL) mechanism() Mechanism {
	return Mechanism(strings.ToUpper(strings.TrimSpace(string(s.Mechanism))))
}

func (s SASL) validate() error {
	switch m := s.mechanism(); {
	case s == SASL{}:
		return nil
	case m != Plain && m != ScramSHA256 && m != ScramSHA512:
		return fmt.Errorf("%w: SASL.Mechanism is %q; use %s, %s or %s", ErrConfig, s.Mechanism, Plain, ScramSHA256, ScramSHA512)
	case s.User == "" || s.Password == "":
		return fmt.Errorf("%w: SASL needs both User and Password", ErrConfig)
	default:
		return nil
	}
}

func (s SASL) apply(config *sarama.Config) {
	if s == (SASL{}) {
		return
	}
	hash := scram.SHA256
	if s.mechanism() == ScramSHA512 {
		hash = scram.SHA512
	}
	login := &config.Net.SASL
	login.Enable, login.Mechanism = true, sarama.SASLMechanism(s.mechanism())
	login.User, login.Password = s.User, s.Password
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
}

type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

// Begin takes the password as it is, as Kafka does when it stores one.
// Normalizing it would lock out some users, and quote the password in errors.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}
