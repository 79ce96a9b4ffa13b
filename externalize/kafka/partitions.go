package kafka

import (
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
)

// partitions tells where a topic's keys go, from the count that its producer saw last.
// That only decides which records share a call: the producer places each one itself.
type partitions struct {
	count atomic.Int32 // 0 until a record with a key has been placed

	mu     sync.Mutex // guards what follows, which spares each key its allocations
	java   sarama.Partitioner
	record sarama.ProducerMessage
	key    sarama.ByteEncoder
}

// anywhere stands for the partition of a record without a key.
const anywhere = -1

func (p *partitions) of(key string) (partition int, known bool) {
	count := p.count.Load()
	if key == "" || count == 0 {
		return anywhere, key == ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.java == nil {
		p.java, p.record.Key = sarama.NewMurmur2Partitioner(""), &p.key
	}
	p.key = append(p.key[:0], key...)
	n, err := p.java.Partition(&p.record, count)
	return int(n), err == nil
}

// partitioner returns the Java client's partitioner, for a producer.
func (p *partitions) partitioner(topic string) sarama.Partitioner {
	return counting{sarama.NewMurmur2Partitioner(topic), &p.count}
}

// counting notes how many partitions there are.
type counting struct {
	sarama.Partitioner
	count *atomic.Int32
}

func (c counting) Partition(record *sarama.ProducerMessage, count int32) (int32, error) {
	if record.Key != nil && c.count.Load() != count {
		c.count.Store(count)
	}
	return c.Partitioner.Partition(record, count)
}

// MessageRequiresConsistency lets a record without a key choose among the partitions that have a leader.
func (counting) MessageRequiresConsistency(record *sarama.ProducerMessage) bool {
	return record.Key != nil
}
