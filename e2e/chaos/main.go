// Real clients against real nodes in network namespaces, under faults. It checks what the clients saw for the anomalies
// that Jepsen's Kafka workload looks for, and fails on any. It makes its own namespaces, which have no route out.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var (
	kraftd    = flag.String("kraftd", "target/debug/kraftd", "the binary under test")
	directory = flag.String("directory", "target/e2e/chaos", "where the nodes' logs and the history go")
	faults    = flag.Int("faults", 200, "how many faults to inject")
	seed      = flag.Uint64("seed", 1, "picks the faults; their timing is the machine's")
	only      = flag.String("only", "", "inject only this kind of fault")
)

// How long the cluster may take to form, or to recover from the last fault.
const patience = 3 * time.Minute

const insideVariable = "KRAFTD_CHAOS_INSIDE"

func main() {
	flag.Parse()
	if os.Getenv(insideVariable) == "" {
		enterNamespaces()
	}
	nodes := startCluster()
	createTopic(topic, partitions, 3, map[string]string{"segment.ms": "5000"})
	createTopic(tableTopic, 1, nodeCount, tableSettings)

	var history history
	var clients sync.WaitGroup
	running, stop := context.WithCancel(context.Background())
	for process, work := range workers {
		clients.Go(func() { work(running, &client{process: process, history: &history}) })
	}
	var tableWrites []tableWrite
	clients.Go(func() { tableWrites = writeTable(running) })
	injected := injectFaults(nodes, rand.New(rand.NewPCG(*seed, 0)))

	time.AfterFunc(patience, func() { log.Fatalf("the cluster has not recovered %v after the last fault", patience) })
	history.awaitProgress(len(workers))
	stop()
	clients.Wait()
	awaitFullISRs()
	final := readAll()
	history.save(final, tableWrites)

	anomalies := append(check(history.operations, final), checkReplicas(tableWrites)...)
	fmt.Printf("Faults: %v\nSeen: %v, and %d writes to the compacted topic\n", injected, tally(history.operations), len(tableWrites))
	for _, anomaly := range anomalies[:min(len(anomalies), 20)] {
		fmt.Println(anomaly.kind, anomaly.detail)
	}
	if len(anomalies) > 0 {
		log.Fatalf("%d anomalies; the history and the logs are in %s", len(anomalies), *directory)
	}
	fmt.Println("No anomaly")
}

// Runs this program again in namespaces of its own. When that ends, the kernel ends every node and undoes every mount.
func enterNamespaces() {
	runtime.LockOSThread()
	inner := exec.Command("/proc/self/exe", os.Args[1:]...)
	inner.Stdout, inner.Stderr, inner.Env = os.Stdout, os.Stderr, append(os.Environ(), insideVariable+"=1")
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		inner.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		inner.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		inner.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := inner.Start(); err != nil {
		log.Fatalf("cannot make namespaces, which needs root or user namespaces: %v", err)
	}
	must(inner.Wait())
	os.Exit(0)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
