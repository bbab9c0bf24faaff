package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	nodeCount = 5
	// The first three nodes vote.
	voters    = "1@10.77.0.1:9090,2@10.77.0.2:9090,3@10.77.0.3:9090"
	clusterID = "Y2hhb3NjaGFvc2NoYW9zIQ"
	// A pass every four seconds, so that damage which no reader meets is found soon.
	scrubRate = "--scrub-rate=1073741824"
)

// Short timeouts, so that a fault of a few seconds moves leaders and shrinks ISRs.
const settings = `controller.listener.names=CONTROLLER
min.insync.replicas=2
broker.session.timeout.ms=2000
broker.heartbeat.interval.ms=400
replica.lag.time.max.ms=2000
controller.quorum.fetch.timeout.ms=1000
leader.imbalance.check.interval.seconds=10
log.roll.ms=30000
log.cleaner.backoff.ms=500
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
`

// A node has a network namespace, and a small disk for its partitions.
type node struct {
	id       int
	process  *exec.Cmd
	ended    chan struct{}
	stopping atomic.Bool
}

func (n *node) name() string    { return fmt.Sprintf("node-%d", n.id) }
func (n *node) address() string { return fmt.Sprintf("10.77.0.%d", n.id) }

func (n *node) path(suffix string) string { return filepath.Join(*directory, n.name()+suffix) }

func run(name string, arguments ...string) {
	if output, err := exec.Command(name, arguments...).CombinedOutput(); err != nil {
		log.Fatalf("%s %v: %v\n%s", name, arguments, err, output)
	}
}

func ip(format string, values ...any) { run("ip", strings.Fields(fmt.Sprintf(format, values...))...) }

func startCluster() []*node {
	must(os.RemoveAll(*directory))
	must(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	must(syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	ip("link add switch up type bridge")
	ip("address add 10.77.0.100/24 dev switch")
	nodes := make([]*node, nodeCount)
	for i := range nodes {
		nodes[i] = &node{id: i + 1}
		nodes[i].prepare()
		nodes[i].start()
	}
	return nodes
}

func (n *node) prepare() {
	ip("netns add %s", n.name())
	ip("link add %s up master switch type veth peer name eth0 netns %[1]s", n.name())
	ip("-n %s address add %s/24 dev eth0", n.name(), n.address())
	ip("-n %s link set eth0 up", n.name())
	ip("-n %s link set lo up", n.name())
	n.filter("add table ip faults; add chain ip faults in { type filter hook input priority 0; }")
	must(os.MkdirAll(n.path(".disk"), 0o755))
	must(syscall.Mount("tmpfs", n.path(".disk"), "tmpfs", 0, "size=128m"))

	roles, listeners := "broker", "PLAINTEXT://"+n.address()+":9092"
	if strings.Contains(voters, n.address()) {
		roles, listeners = "broker,controller", listeners+",CONTROLLER://"+n.address()+":9090"
	}
	own := fmt.Sprintf("node.id=%d\nprocess.roles=%s\nlisteners=%s\ncontroller.quorum.voters=%s\n", n.id, roles, listeners, voters)
	own += fmt.Sprintf("log.dirs=%s\nmetadata.log.dir=%s\n", n.path(".disk/data"), n.path(".metadata"))
	must(os.WriteFile(n.path(".properties"), []byte(settings+own), 0o644))
	run(*kraftd, "storage", "format", "-t", clusterID, "-c", n.path(".properties"), "--feature", "transaction.version=2")
}

func (n *node) filter(rules string) { run("ip", "netns", "exec", n.name(), "nft", rules) }

func (n *node) start() {
	output, err := os.OpenFile(n.path(".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	must(err)
	process, ended := exec.Command("ip", "netns", "exec", n.name(), *kraftd, "server", scrubRate, n.path(".properties")), make(chan struct{})
	process.Stderr = output
	n.process, n.ended = process, ended
	n.stopping.Store(false)
	must(process.Start())
	must(output.Close())
	go func() {
		if err := process.Wait(); !n.stopping.Load() {
			log.Fatalf("%s ended by itself (%v); see %s", n.name(), err, n.path(".log"))
		}
		close(ended)
	}()
}

func (n *node) signal(signal syscall.Signal) { must(n.process.Process.Signal(signal)) }

// Sets the soft limit on the process's descriptors, and gives the one that it had.
func (n *node) limitDescriptors(soft uint64) uint64 {
	var limit unix.Rlimit
	must(unix.Prlimit(n.process.Process.Pid, unix.RLIMIT_NOFILE, nil, &limit))
	must(unix.Prlimit(n.process.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: soft, Max: limit.Max}, nil))
	return limit.Cur
}

func (n *node) stop(signal syscall.Signal) {
	n.stopping.Store(true)
	n.signal(signal)
	<-n.ended
}
