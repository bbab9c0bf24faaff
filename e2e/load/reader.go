package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A reader follows the whole topic, and notes which records of each writer it has seen.
type reader struct {
	seen  [][]bool
	count atomic.Int64
	stop  context.CancelFunc
	done  chan struct{}
}

func startReader() *reader {
	client := connect(kgo.ConsumeTopics(*topic), kgo.FetchMaxWait(500*time.Millisecond))
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{seen: make([][]bool, *clients), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		for {
			fetches := client.PollFetches(ctx)
			fetches.EachRecord(func(record *kgo.Record) { check(r.note(record)) })
			r.count.Add(int64(fetches.NumRecords()))
			if ctx.Err() != nil {
				return
			}
			check(fetches.Err())
		}
	}()
	return r
}

func (r *reader) note(record *kgo.Record) error {
	const mostRecords = 1 << 32
	if len(record.Value) != *recordBytes {
		return fmt.Errorf("offset %d of partition %d has %d bytes", record.Offset, record.Partition, len(record.Value))
	}
	id, number := int(binary.BigEndian.Uint32(record.Value)), binary.BigEndian.Uint64(record.Value[4:])
	if id >= len(r.seen) || number >= mostRecords {
		return fmt.Errorf("offset %d of partition %d was not written by this run", record.Offset, record.Partition)
	}
	for uint64(len(r.seen[id])) <= number {
		r.seen[id] = append(r.seen[id], false)
	}
	if r.seen[id][number] {
		return fmt.Errorf("record %d of writer %d arrived twice", number, id)
	}
	r.seen[id][number] = true
	return nil
}

// await stops the reader once that many records have arrived.
func (r *reader) await(records int64) {
	for r.count.Load() < records {
		time.Sleep(time.Millisecond)
	}
	r.stop()
	<-r.done
}

// awaitAll returns once every record that the finished writers had acknowledged has arrived.
func (r *reader) awaitAll(writers []*writer) {
	var acknowledged int64
	for _, w := range writers {
		acknowledged += int64(len(w.waits))
	}
	r.await(acknowledged)
	// As many arrived as were acknowledged and none twice, so none is missing unless one lies beyond the last.
	for id, w := range writers {
		if len(r.seen[id]) != len(w.waits) {
			check(fmt.Errorf("writer %d wrote %d records, but the last to arrive is %d", id, len(w.waits), len(r.seen[id])-1))
		}
	}
}
