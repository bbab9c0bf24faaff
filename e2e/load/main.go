// The benchmark's load: it writes to an empty topic at acks=all, reads everything back, and prints a result as JSON.
// It fails if a write fails, or if an acknowledged record does not arrive exactly once.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	brokers     = flag.String("brokers", "127.0.0.1:9092", "bootstrap servers")
	topic       = flag.String("topic", "load", "an empty topic, unless it is only read")
	partitions  = flag.Int("partitions", 12, "the topic's number of partitions")
	recordBytes = flag.Int("record-bytes", 1024, "the size of a value, 12 or more")
	batchBytes  = flag.Int("batch-bytes", 0, "fill batches of this size; 0 sends each record at once")
	rate        = flag.Int("rate", 0, "records a second for each client; 0 is as fast as possible")
	clients     = flag.Int("clients", 1, "producers, each with connections of its own")
	inFlight    = flag.Int("in-flight", 8192, "the most unacknowledged records of a client")
	duration    = flag.Duration("duration", 0, "how long to write; 0 is until standard input ends")
	records     = flag.Int("records", 0, "how many records each client writes, in place of a duration")
	readOnly    = flag.Bool("read-only", false, "only read the records that an earlier run wrote")
	lz4         = flag.Bool("lz4", false, "compress the batches")
	authority   = flag.String("ca", "", "use TLS, and trust the certificate in this file")
	timeout     = flag.Duration("timeout", 0, "give up on a broker that is silent for twice this long; 0 is franz-go's default")
)

// How long after the end of the load its last records may take.
const patience = 2 * time.Minute

type result struct {
	Records        int     `json:"records"`
	Batches        int64   `json:"batches"`
	SentBytes      int64   `json:"sent_bytes"`
	Seconds        float64 `json:"seconds"`
	P99Seconds     float64 `json:"p99_seconds"`
	LongestSeconds float64 `json:"longest_seconds"`
	OwnCPUSeconds  float64 `json:"own_cpu_seconds"`
}

func main() {
	flag.Parse()
	if *recordBytes < labelBytes || *partitions < 1 || *clients < 1 || *inFlight < 1 {
		check(errors.New("-record-bytes must be 12 or more; -partitions, -clients and -in-flight 1 or more"))
	}
	if *readOnly {
		readAgain()
		return
	}
	reader := startReader()
	writers := make([]*writer, *clients)
	for id := range writers {
		writers[id] = newWriter(id)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		if *records == 0 {
			awaitEnd()
			stop()
		}
		time.Sleep(patience)
		check(fmt.Errorf("records are unacknowledged or unread %v after the load ended", patience))
	}()
	start := time.Now()
	var running sync.WaitGroup
	for _, w := range writers {
		running.Go(func() { w.run(ctx) })
	}
	running.Wait()
	reader.awaitAll(writers)
	check(json.NewEncoder(os.Stdout).Encode(summarize(writers, time.Since(start))))
}

func readAgain() {
	time.AfterFunc(patience, func() { check(fmt.Errorf("records are unread after %v", patience)) })
	start := time.Now()
	startReader().await(int64(*clients * *records))
	check(json.NewEncoder(os.Stdout).Encode(result{Records: *clients * *records, Seconds: time.Since(start).Seconds()}))
}

func awaitEnd() {
	if *duration > 0 {
		time.Sleep(*duration)
		return
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	check(err)
}

func summarize(writers []*writer, elapsed time.Duration) result {
	var waits []time.Duration
	var batches, sentBytes int64
	for _, w := range writers {
		waits = append(waits, w.waits...)
		batches += w.batches.Load()
		sentBytes += w.sentBytes.Load()
	}
	if len(waits) == 0 {
		check(errors.New("nothing was written"))
	}
	slices.Sort(waits)
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return result{
		Records:        len(waits),
		Batches:        batches,
		SentBytes:      sentBytes,
		Seconds:        elapsed.Seconds(),
		P99Seconds:     waits[len(waits)*99/100].Seconds(),
		LongestSeconds: waits[len(waits)-1].Seconds(),
		OwnCPUSeconds:  time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(),
	}
}

// connect makes a client whose own pauses are short, so that a stall that is measured is the brokers'.
func connect(options ...kgo.Opt) *kgo.Client {
	const pause = 20 * time.Millisecond
	if *authority != "" {
		pem, err := os.ReadFile(*authority)
		check(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(pem)
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	if *timeout > 0 {
		// Dials too: the retries soon fill a paused broker's listen backlog, and a dial then hangs.
		options = append(options, kgo.ProduceRequestTimeout(*timeout), kgo.RequestTimeoutOverhead(*timeout), kgo.DialTimeout(*timeout))
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(*brokers, ",")...),
		kgo.RetryBackoffFn(func(int) time.Duration { return pause }),
		kgo.MetadataMinAge(pause),
		kgo.AlwaysRetryEOF(),
		kgo.DisableClientMetrics(),
	)...)
	check(err)
	return client
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}
