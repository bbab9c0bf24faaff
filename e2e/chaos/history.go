package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"
)

type outcome string

const (
	succeeded outcome = "ok"
	// A transaction that was never asked to commit.
	failed outcome = "fail"
	// It may take effect at any time, or never.
	unknown outcome = "unknown"
)

// A record's value is unique. Its offset is -1 where the client was told none.
type record struct {
	Partition int32
	Offset    int64
	Value     int64
}

// An operation is what one client did in one step, which may be a transaction. It polls before it sends and after.
type operation struct {
	Process       int
	Outcome       outcome
	Transactional bool
	// Set where the consumer may have moved since the process's last operation.
	Repositioned bool
	Polled, Sent []record
}

// In the order in which the operations ended.
type history struct {
	lock       sync.Mutex
	operations []operation
	lastValue  int64
}

func (h *history) newValue() int64 {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.lastValue++
	return h.lastValue
}

func (h *history) add(op operation) {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.operations = append(h.operations, op)
}

// Waits until that many processes have each sent or read something more.
func (h *history) awaitProgress(processes int) {
	h.lock.Lock()
	defer h.lock.Unlock()
	for seen, from := map[int]bool{}, len(h.operations); len(seen) < processes; {
		h.lock.Unlock()
		time.Sleep(100 * time.Millisecond)
		h.lock.Lock()
		for _, op := range h.operations[from:] {
			if op.Outcome == succeeded && len(op.Polled)+len(op.Sent) > 0 {
				seen[op.Process] = true
			}
		}
	}
}

func (h *history) save(final []record, table []tableWrite) {
	text, err := json.Marshal(map[string]any{"Operations": h.operations, "Final": final, "Table": table})
	must(err)
	must(os.WriteFile(filepath.Join(*directory, "history.json"), text, 0o644))
}

func tally(operations []operation) map[string]int {
	counts := map[string]int{}
	for _, op := range operations {
		counts["records polled"] += len(op.Polled)
		counts["records sent, "+string(op.Outcome)] += len(op.Sent)
		if op.Transactional {
			counts["transactions, "+string(op.Outcome)]++
		}
	}
	return counts
}
