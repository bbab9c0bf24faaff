package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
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
	idle      chan *slot
	waits     []time.Duration
	batches   atomic.Int64
	sentBytes atomic.Int64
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
	if *lz4 {
		options = append(options, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	}
	w.client = connect(options...)
	check(w.client.EnsureProduceConnectionIsOpen(context.Background()))
	_, _, err := w.client.ProducerID(context.Background())
	check(err)
	random := rand.New(rand.NewPCG(uint64(id), 0))
	for range *inFlight {
		s := &slot{record: kgo.Record{Value: events(random)}}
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

// events makes a value of JSON, in which the names repeat and the numbers do not.
func events(random *rand.Rand) []byte {
	const event = `{"time":%d,"user":"%08x","action":%q,"item":%d,"price":%.2f}`
	actions := []string{"view", "search", "add-to-cart", "purchase"}
	var value []byte
	for len(value) < *recordBytes {
		action := actions[random.IntN(len(actions))]
		value = fmt.Appendf(value, event, 1_800_000_000_000+random.Int64N(1e6), random.Uint32(), action, random.IntN(1e5), 100*random.Float64())
	}
	return value[:*recordBytes]
}

// OnProduceBatchWritten counts batches, which shows whether they were as full as intended.
func (w *writer) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics) {
	w.batches.Add(1)
	w.sentBytes.Add(int64(batch.CompressedBytes))
}

// run writes until ctx ends, or its records do. At a fixed rate a wait counts from when the record was due, however late it was sent.
func (w *writer) run(ctx context.Context) {
	const batchOverhead, recordOverhead = 70, 10
	perTurn := max(1, (*batchBytes-batchOverhead)/(*recordBytes+recordOverhead))
	start := time.Now()
	for number := 0; ctx.Err() == nil && (*records == 0 || number < *records); number++ {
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
