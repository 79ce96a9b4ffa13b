package kafka_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
	"github.com/modulith/modulith/internal/servers/broker"
)

// The publisher is usually handed to externalize.To, but it works on its own too.
func ExamplePublisher() {
	ctx := context.Background()
	server, err := broker.Start(ctx, broker.Options{Private: true})
	if err != nil {
		log.Panic(err)
	}
	defer server.Stop() //nolint:errcheck // an example
	if err := server.CreateTopic(ctx, "invoices", 3); err != nil {
		log.Panic(err)
	}

	publisher := kafka.Publisher(kafka.Config{Brokers: server.Brokers})
	defer publisher.Close()
	msg := message.NewMessage("an-id", []byte(`{"invoiceId":1}`))
	msg.Metadata.Set(externalize.MetadataKey, "1")
	if err := publisher.Publish("invoices", msg); err != nil {
		log.Panic(err)
	}

	records, err := server.Read(ctx, "invoices", 1)
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("key=%s value=%s\n", records[0].Key, records[0].Value)
	// Output: key=1 value={"invoiceId":1}
}

func ExampleConfig() {
	publisher := kafka.Publisher(kafka.Config{
		Brokers: []string{os.Getenv("KAFKA_BROKERS")},
		TLS:     &tls.Config{},
		SASL:    kafka.SASL{Mechanism: kafka.ScramSHA512, User: "billing", Password: os.Getenv("KAFKA_PASSWORD")},
	})
	defer publisher.Close()
}
