package main

import (
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"
)

// A fault strikes the victims, and gives the function that ends it.
type fault struct {
	name   string
	strike func(victims, others []*node) func()
}

var kinds = []fault{
	{"kill", stopWith(syscall.SIGKILL)},
	{"pause", func(victims, _ []*node) func() {
		each(victims, func(n *node) { n.signal(syscall.SIGSTOP) })
		return func() { each(victims, func(n *node) { n.signal(syscall.SIGCONT) }) }
	}},
	// Clients still reach both sides.
	{"partition", func(victims, others []*node) func() {
		first, second := deafen(victims, others), deafen(others, victims)
		return func() { first(); second() }
	}},
	{"full-disk", func(victims, _ []*node) func() {
		each(victims, fill)
		return func() { each(victims, func(n *node) { must(os.Remove(n.path(".disk/ballast"))) }) }
	}},
	{"restart", stopWith(syscall.SIGTERM)},
	// One node on each side loses touch, and the rest see both.
	{"bridge", func(victims, others []*node) func() { return deafen(victims[:1], others[:1]) }},
	{"flipped-bit", damageWith(flipBit)},
	// The others go on, and compact away what this one would need to know.
	{"absence", func(victims, _ []*node) func() {
		victims[0].stop(syscall.SIGTERM)
		time.Sleep(longerThanRetention)
		return victims[0].start
	}},
	{"refusing-port", func(victims, _ []*node) func() {
		each(victims, func(n *node) { n.filter("add rule ip faults in tcp dport 9092 reject with tcp reset") })
		return func() { each(victims, func(n *node) { n.filter("flush chain ip faults in") }) }
	}},
	{"missing-file", damageWith(removeFile)},
	{"few-descriptors", func(victims, _ []*node) func() {
		before := map[*node]uint64{}
		each(victims, func(n *node) { before[n] = n.limitDescriptors(fewDescriptors) })
		return func() { each(victims, func(n *node) { n.limitDescriptors(before[n]) }) }
	}},
}

const (
	longerThanRetention = 3 * time.Second
	// Fewer than a node has open, so that it gets no new file or connection.
	fewDescriptors = 16
)

func each(nodes []*node, do func(*node)) {
	for _, n := range nodes {
		do(n)
	}
}

func stopWith(signal syscall.Signal) func(victims, _ []*node) func() {
	return func(victims, _ []*node) func() {
		each(victims, func(n *node) { n.stop(signal) })
		return func() { each(victims, (*node).start) }
	}
}

func deafen(listeners, speakers []*node) func() {
	each(listeners, func(n *node) {
		each(speakers, func(from *node) { n.filter("add rule ip faults in ip saddr " + from.address() + " drop") })
	})
	return func() { each(listeners, func(n *node) { n.filter("flush chain ip faults in") }) }
}

func fill(n *node) {
	if err := os.WriteFile(n.path(".disk/ballast"), make([]byte, 128<<20), 0o644); !errors.Is(err, syscall.ENOSPC) {
		log.Fatalf("the disk of %s did not fill: %v", n.name(), err)
	}
}

// Takes the kinds in turn. A fault hits one to four nodes, and the next often comes before the cluster has recovered.
func injectFaults(nodes []*node, random *rand.Rand) map[string]int {
	chosen := slices.DeleteFunc(slices.Clone(kinds), func(kind fault) bool { return *only != "" && kind.name != *only })
	if len(chosen) == 0 {
		log.Fatalf("no fault is called %s", *only)
	}
	injected := map[string]int{}
	for number := range *faults {
		time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		kind, count := chosen[number%len(chosen)], []int{1, 1, 1, 2, 2, 4}[random.IntN(6)]
		duration := time.Duration(random.IntN(4000)) * time.Millisecond
		var names []string
		each(nodes[:count], func(n *node) { names = append(names, n.name()) })
		log.Printf("fault %d: %s of %v for %v", number+1, kind.name, names, duration)
		heal := kind.strike(nodes[:count], nodes[count:])
		time.Sleep(duration)
		heal()
		injected[kind.name]++
	}
	return injected
}
