package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/modulith/modulith/bench/system"
	"github.com/modulith/modulith/internal/servers/broker"
)

const partitions = 8

// withBroker gives work that needs Kafka a broker of its own, and takes the
// broker's word for what has arrived.
func withBroker(ctx context.Context, sys system.System, setup system.Setup,
	use func(system.System, system.Setup) (figures, error),
) (_ figures, err error) {
	if setup.Work != system.Kafka {
		return use(sys, setup)
	}
	server, err := broker.Start(ctx, broker.Options{Private: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.CreateTopic(ctx, system.Topic, partitions); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(server.Brokers...))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	open := sys.Open
	sys.Open = func(ctx context.Context, setup system.Setup) (system.App, error) {
		app, err := open(ctx, setup)
		return topicWatcher{App: app, server: server, client: client}, err
	}
	setup.Brokers = server.Brokers
	return use(sys, setup)
}

type topicWatcher struct {
	system.App
	server *broker.Server
	client *kgo.Client
}

// Seen returns the number of records in the topic.
func (w topicWatcher) Seen() (records int64, err error) {
	const latest = -1
	topic := kmsg.ListOffsetsRequestTopic{Topic: system.Topic}
	for i := range int32(partitions) {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = i, latest
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(context.Background(), w.client)
	if err != nil {
		return 0, err
	}
	for _, partition := range response.Topics[0].Partitions {
		records += partition.Offset
		err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
	}
	return records, err
}

// distinct reads the topic back, and counts the events that have the right key.
func (w topicWatcher) distinct(ctx context.Context) (int64, error) {
	total, err := w.Seen()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	records, err := w.server.Read(ctx, system.Topic, int(total))
	if err != nil {
		return 0, err
	}
	ids := make(map[int64]bool, len(records))
	for _, record := range records {
		var order system.Order
		if err := json.Unmarshal(record.Value, &order); err != nil {
			return 0, err
		}
		if order.Customer == string(record.Key) {
			ids[order.ID] = true
		}
	}
	return int64(len(ids)), nil
}
