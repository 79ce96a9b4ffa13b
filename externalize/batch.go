package externalize

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/externalize/internal/record"
	"github.com/modulith/modulith/internal/dispatch"
)

// batchSize is the most messages in one call of a BatchPublisher.
const batchSize = 500

// BatchPublisher is a Watermill publisher that sends the messages of one call
// together. [To] hands it the events that are waiting for one partition, at
// most one of each key. It never waits for more.
//
// If only some messages fail, Publish returns a [BatchError]. Any other error
// stands for all of them.
//
// A wrapper of such a publisher should embed this interface. One that embeds
// message.Publisher gets one message a call, which is slower.
type BatchPublisher interface {
	message.Publisher

	// Partition returns a number that is the same for keys which the broker is
	// quick or slow for together. While that is not known, the key's messages
	// go alone, as they do if it panics. It must not block. An empty key is none.
	Partition(topic, key string) (partition int, known bool)
}

// BatchError has an entry for each message of a call of Publish, in their
// order. The entry is nil if the broker has the message.
type BatchError []error

func (e BatchError) Error() string {
	failures := e.Unwrap()
	if len(failures) == 0 {
		return "no message failed"
	}
	return fmt.Sprintf("%d of %d messages failed; the first: %v", len(failures), len(e), failures[0])
}

// Unwrap returns the entries that are not nil.
func (e BatchError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e), func(err error) bool { return err == nil })
}

// partitionIn groups a topic's keys. It runs outside any attempt, where a panic would end the process.
func partitionIn(p BatchPublisher, topic string) func(key string) (int, bool) {
	return func(key string) (partition int, known bool) {
		defer func() { _ = recover() }()
		return p.Partition(topic, key)
	}
}

// sendBatch sends the records of one topic in one call.
func (f forwarder) sendBatch(_ context.Context, _ bun.IDB, records []*record.Record) error {
	if len(records) == 0 {
		return nil
	}
	messages := make([]*message.Message, len(records))
	for i, r := range records {
		messages[i] = newMessage(r.From.Context, r)
	}
	err := f.publisher.Publish(records[0].Topic, messages...)
	if err == nil {
		return nil
	}
	each, ok := errors.AsType[BatchError](err)
	if !ok || len(each) != len(records) {
		return classify(err)
	}
	failed := dispatch.RowErrors{}
	for i, err := range each {
		if err != nil {
			failed[records[i].From.PublicationID] = classify(err)
		}
	}
	return failed
}
