package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Record is a record read back from a topic.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    map[string]string
}

// CreateTopic creates a topic, unless it exists.
func (s *Server) CreateTopic(ctx context.Context, topic string, partitions int32) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1}}
	return s.withClient(nil, func(client *kgo.Client) error {
		response, err := request.RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %q: %w", topic, err)
		}
		return nil
	})
}

// Read reads a topic from its start until it has at least n records.
func (s *Server) Read(ctx context.Context, topic string, n int) ([]Record, error) {
	return s.ReadUntil(ctx, topic, func(records []Record) bool { return len(records) >= n })
}

// ReadUntil reads a topic from its start until enough says so, and returns the
// records, each partition's in order. If the context ends first, it returns
// those that it has with the error.
func (s *Server) ReadUntil(ctx context.Context, topic string, enough func([]Record) bool) ([]Record, error) {
	var records []Record
	const prompt = 100 * time.Millisecond
	opts := []kgo.Opt{kgo.ConsumeTopics(topic), kgo.FetchMaxWait(prompt), kgo.MetadataMinAge(prompt)}
	err := s.withClient(opts, func(client *kgo.Client) error {
		for !enough(records) {
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("read topic %q, after %d records: %w", topic, len(records), err)
			}
			client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { records = append(records, recordOf(r)) })
		}
		return nil
	})
	return records, err
}

func recordOf(r *kgo.Record) Record {
	headers := make(map[string]string, len(r.Headers))
	for _, header := range r.Headers {
		headers[header.Key] = string(header.Value)
	}
	return Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value, Headers: headers}
}
