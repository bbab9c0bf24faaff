package main

import (
	"fmt"
	"slices"
)

type anomaly struct{ kind, detail string }

type place struct {
	partition int32
	offset    int64
}

type checker struct {
	operations []operation
	// The operation that sent each value.
	writer map[int64]int
	// The offsets of each partition at the end, and the values there.
	log       map[int32][]int64
	isFinal   map[int64]bool
	anomalies []anomaly
}

// Compares a history with what a read of everything gave at its end.
func check(operations []operation, final []record) []anomaly {
	c := checker{operations: operations, writer: map[int64]int{}, log: map[int32][]int64{}, isFinal: map[int64]bool{}}
	for index, op := range operations {
		for _, it := range op.Sent {
			c.writer[it.Value] = index
		}
	}
	for _, it := range final {
		c.log[it.Partition], c.isFinal[it.Value] = append(c.log[it.Partition], it.Offset), true
	}
	// The last read is held to the same rules as any other.
	c.operations = append(slices.Clip(operations), operation{Process: -1, Outcome: succeeded, Polled: final})
	c.checkOffsets()
	c.checkWrites()
	c.checkReads()
	c.checkOrder()
	c.checkCycles()
	return c.anomalies
}

func (c *checker) report(kind, format string, values ...any) {
	c.anomalies = append(c.anomalies, anomaly{kind, fmt.Sprintf(format, values...)})
}

func (c *checker) checkOffsets() {
	values, places := map[place]int64{}, map[int64]place{}
	for _, op := range c.operations {
		for _, it := range slices.Concat(op.Sent, op.Polled) {
			if it.Offset < 0 {
				continue
			}
			at := place{it.Partition, it.Offset}
			if other, known := values[at]; known && other != it.Value {
				c.report("inconsistent-offsets", "%v holds both %d and %d", at, other, it.Value)
			}
			if other, known := places[it.Value]; known && other != at {
				c.report("duplicate", "%d is at both %v and %v", it.Value, other, at)
			}
			values[at], places[it.Value] = it.Value, at
		}
	}
}

func (c *checker) checkWrites() {
	for _, op := range c.operations {
		shown := 0
		for _, it := range op.Sent {
			log := c.log[it.Partition]
			switch isAcknowledged := op.Outcome == succeeded || !op.Transactional && it.Offset >= 0; {
			case c.isFinal[it.Value]:
				shown++
			case isAcknowledged && len(log) > 0 && log[len(log)-1] > it.Offset:
				c.report("lost-write", "%v", it)
			case isAcknowledged:
				c.report("unseen", "%v", it)
			}
		}
		if op.Transactional && shown > 0 && shown < len(op.Sent) {
			c.report("torn-transaction", "only %d of %v show", shown, op.Sent)
		}
	}
}

func (c *checker) checkReads() {
	for index, op := range c.operations {
		for _, it := range op.Polled {
			switch writer, known := c.writer[it.Value]; {
			case !known:
				c.report("unwritten-read", "%v", it)
			case writer == index && op.Transactional:
				c.report("precommitted-read", "%v", it)
			case c.operations[writer].Outcome == failed:
				c.report("G1a", "%v is from an aborted transaction", it)
			case !c.isFinal[it.Value]:
				c.report("lost-write", "%v was read, and is gone", it)
			}
		}
	}
}

func (c *checker) checkOrder() {
	polled, sent := map[int]map[int32]int64{}, map[int]map[int32]int64{}
	for _, op := range c.operations {
		if polled[op.Process] == nil {
			sent[op.Process] = map[int32]int64{}
		}
		if polled[op.Process] == nil || op.Repositioned {
			polled[op.Process] = map[int32]int64{}
		}
		for _, it := range op.Polled {
			last, known := polled[op.Process][it.Partition]
			log := c.log[it.Partition]
			if next, _ := slices.BinarySearch(log, last+1); known && next < len(log) && log[next] < it.Offset {
				c.report("poll-skip", "process %d went from offset %d to %v", op.Process, last, it)
			} else if known && it.Offset <= last {
				c.report("nonmonotonic-poll", "process %d went from offset %d to %v", op.Process, last, it)
			}
			polled[op.Process][it.Partition] = it.Offset
		}
		for _, it := range op.Sent {
			if it.Offset < 0 {
				continue
			}
			if last, known := sent[op.Process][it.Partition]; known && it.Offset <= last {
				c.report("nonmonotonic-send", "process %d wrote %v after offset %d", op.Process, it, last)
			}
			sent[op.Process][it.Partition] = it.Offset
		}
	}
}

// Transactions must not read each other's records in a circle. Their writes may interleave, as they do in Kafka.
func (c *checker) checkCycles() {
	const entered, left = 1, 2
	state := make([]int, len(c.operations))
	var visit func(reader int)
	visit = func(reader int) {
		state[reader] = entered
		for _, it := range c.operations[reader].Polled {
			if writer, known := c.writer[it.Value]; known && writer != reader && state[writer] == entered {
				c.report("G1c", "%v was read by a transaction that its own depends on", it)
			} else if known && state[writer] == 0 {
				visit(writer)
			}
		}
		state[reader] = left
	}
	for index := range c.operations {
		if state[index] == 0 {
			visit(index)
		}
	}
}
