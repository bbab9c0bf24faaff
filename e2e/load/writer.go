package main

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A value starts with its writer's id and its number.
const labelBytes = 4 + 8

// A writer is one idempotent producer. It sends its records, numbered from 0, to each partition in turn.
type writer struct {
	id     int
	client *kgo.Client
	// Records that are not in flight. They are reused, so that the load allocates little.
	idle    chan *slot
	waits   []time.Duration
	batches atomic.Int64
}

type slot struct {
	record       kgo.Record
	due          time.Time
	acknowledged func(*kgo.Record, error)
}

func newWriter(id int) *writer {
	w := &writer{id: id, idle: make(chan *slot, *inFlight)}
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(*inFlight + 1),
		kgo.ProducerLinger(0),
		kgo.WithHooks(w),
	}
	if *batchBytes > 0 {
		options = append(options, kgo.ProducerBatchMaxBytes(int32(*batchBytes)), kgo.ProducerLinger(50*time.Millisecond))
	}
	w.client = connect(options...)
	check(w.client.EnsureProduceConnectionIsOpen(context.Background()))
	_, _, err := w.client.ProducerID(context.Background())
	check(err)
	for range *inFlight {
		s := &slot{record: kgo.Record{Value: make([]byte, *recordBytes)}}
		// A client calls these one at a time.
		s.acknowledged = func(_ *kgo.Record, err error) {
			check(err)
			w.waits = append(w.waits, time.Since(s.due))
			w.idle <- s
		}
		w.idle <- s
	}
	return w
}

// OnProduceBatchWritten counts batches, which shows whether they were as full as intended.
func (w *writer) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	w.batches.Add(1)
}

// run writes until ctx ends. At a fixed rate a wait counts from when the record was due, however late it was sent.
func (w *writer) run(ctx context.Context) {
	const batchOverhead, recordOverhead = 70, 10
	perTurn := max(1, (*batchBytes-batchOverhead)/(*recordBytes+recordOverhead))
	start := time.Now()
	for number := 0; ctx.Err() == nil; number++ {
		s := <-w.idle
		s.due = time.Now()
		if *rate > 0 {
			s.due = start.Add(time.Duration(number) * time.Second / time.Duration(*rate))
			// One pause for a whole batch: a pause for each of its records would cost more than the broker does.
			if number%perTurn == 0 {
				time.Sleep(time.Until(s.due))
			}
		}
		s.record = kgo.Record{Topic: *topic, Partition: int32((w.id + number/perTurn) % *partitions), Value: s.record.Value}
		binary.BigEndian.PutUint32(s.record.Value, uint32(w.id))
		binary.BigEndian.PutUint64(s.record.Value[4:], uint64(number))
		w.client.Produce(context.Background(), &s.record, s.acknowledged)
	}
	check(w.client.Flush(context.Background()))
	for range *inFlight {
		<-w.idle
	}
}
