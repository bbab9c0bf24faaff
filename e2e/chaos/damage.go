package main

import (
	"encoding/binary"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// The positions of some fields in a batch. Its checksum covers all from the attributes on.
const (
	lengthAt          = 8
	leaderEpochAt     = 12
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	headerSize        = 61
)

// Only one copy may be bad at a time, so damage waits for every ISR to fill, and the next fault waits for the repair.
func damageWith(wound func(n *node, segment string) func()) func(victims, others []*node) func() {
	return func(victims, others []*node) func() {
		awaitFullISRs()
		victim, segment := awaitOldSegment(slices.Concat(victims, others))
		partition := filepath.Dir(segment)
		end := wholeTo(partition)
		heal := wound(victim, segment)
		return func() {
			heal()
			await("the repair of "+segment, func() bool { return wholeTo(partition) >= end })
			awaitFullISRs()
		}
	}
}

// Half of the time in the first batch's base offset, which no checksum covers.
func flipBit(_ *node, segment string) func() {
	bytes, err := os.ReadFile(segment)
	must(err)
	at := []int{lengthAt - 1, attributesAt + rand.IntN(headerSize-attributesAt)}[rand.IntN(2)]
	log.Printf("flipping a bit in byte %d of %s", at, segment)
	file, err := os.OpenFile(segment, os.O_WRONLY, 0)
	must(err)
	_, err = file.WriteAt([]byte{bytes[at] ^ 1<<rand.IntN(8)}, int64(at))
	must(err)
	must(file.Close())
	return func() {}
}

// While the node is down, the segment goes, or its index of aborted transactions, which the clients would notice.
func removeFile(n *node, segment string) func() {
	n.stop([]syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[rand.IntN(2)])
	file := segment
	index := segment[:len(segment)-len("log")] + "txnindex"
	if _, err := os.Stat(index); err == nil && rand.IntN(2) == 0 {
		file = index
	}
	log.Printf("removing %s", file)
	must(os.Remove(file))
	return n.start
}

// Gives a closed segment of the topic that is not compacted, on the first of the nodes that has one.
func awaitOldSegment(nodes []*node) (victim *node, segment string) {
	await("a segment's roll", func() bool {
		for _, n := range nodes {
			for _, partition := range glob(n.path(".disk/data/" + topic + "-?")) {
				if segments := glob(partition + "/*.log"); len(segments) > 2 {
					victim, segment = n, segments[1+rand.IntN(len(segments)-2)]
					return true
				}
			}
		}
		return false
	})
	return victim, segment
}

func glob(pattern string) []string {
	paths, err := filepath.Glob(pattern)
	must(err)
	return paths
}

// The offset up to which a replica's files hold every batch, with its right checksum.
func wholeTo(partition string) int64 {
	next := int64(0)
	for _, segment := range glob(partition + "/*.log") {
		// A repair may take the file away at any moment.
		rest, _ := os.ReadFile(segment)
		for len(rest) >= headerSize {
			size := leaderEpochAt + int(binary.BigEndian.Uint32(rest[lengthAt:]))
			if size < headerSize || size > len(rest) || int64(binary.BigEndian.Uint64(rest)) != next {
				return next
			}
			if crc32.Checksum(rest[attributesAt:size], crc32.MakeTable(crc32.Castagnoli)) != binary.BigEndian.Uint32(rest[checksumAt:]) {
				return next
			}
			next += int64(binary.BigEndian.Uint32(rest[lastOffsetDeltaAt:])) + 1
			rest = rest[size:]
		}
	}
	return next
}

func await(what string, isDone func() bool) {
	for deadline := time.Now().Add(patience); !isDone(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Fatalf("waited %v in vain for %s", patience, what)
		}
	}
}
