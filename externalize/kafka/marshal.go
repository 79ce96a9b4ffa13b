package kafka

import (
	"fmt"
	"time"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/modulith/modulith/externalize"
)

// marshaler writes what Watermill's default one does, except that it moves the key from the
// headers to the record. Watermill's own would send every keyless record to one partition.
type marshaler struct{}

func (marshaler) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	return newSheet(topic, []*message.Message{msg}).add(msg)
}

// A sheet makes the records of one send out of a few allocations. When one of its
// slices grows, the earlier records keep the old array.
type sheet struct {
	topic   string
	now     time.Time
	records []sheetRecord
	headers []sarama.RecordHeader
	text    []byte
}

type sheetRecord struct {
	sarama.ProducerMessage
	key, value sarama.ByteEncoder
}

// newSheet makes room for messages that are like the first.
func newSheet(topic string, messages []*message.Message) *sheet {
	n, first := len(messages), messages[0]
	text := min(int64(n)*(size(first)-int64(len(first.Payload))), window)
	return &sheet{
		topic: topic, now: time.Now(), records: make([]sheetRecord, 0, n),
		headers: make([]sarama.RecordHeader, 0, n*min(len(first.Metadata)+1, 16)), text: make([]byte, 0, text),
	}
}

func (s *sheet) add(msg *message.Message) (*sarama.ProducerMessage, error) {
	s.records = append(s.records, sheetRecord{value: sarama.ByteEncoder(msg.Payload)})
	r, from := &s.records[len(s.records)-1], len(s.headers)
	r.Topic, r.Timestamp, r.Value = s.topic, s.now, &r.value
	if r.value == nil {
		r.value = sarama.ByteEncoder{} // a null value would delete the key from a compacted topic
	}
	s.header(wkafka.UUIDHeaderKey, msg.UUID)
	for name, value := range msg.Metadata {
		switch {
		case name == wkafka.UUIDHeaderKey && value != "":
			return nil, fmt.Errorf("%w: the header %s is reserved for the message's UUID", sarama.ErrInvalidRecord, name)
		case name != externalize.MetadataKey:
			s.header(name, value)
		case value != "":
			r.key, r.Key = s.bytes(value), &r.key
		}
	}
	r.Headers = s.headers[from:len(s.headers):len(s.headers)]
	return &r.ProducerMessage, nil
}

func (s *sheet) header(name, value string) {
	s.headers = append(s.headers, sarama.RecordHeader{Key: s.bytes(name), Value: s.bytes(value)})
}

func (s *sheet) bytes(text string) []byte {
	from := len(s.text)
	s.text = append(s.text, text...)
	return s.text[from:len(s.text):len(s.text)]
}
