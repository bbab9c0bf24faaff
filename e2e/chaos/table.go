package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The compacted topic has one partition, with a replica on every node.
const tableTopic = "table"

// With these and the cleaner's backoff, a tombstone or a marker is gone within three seconds.
var tableSettings = map[string]string{
	"cleanup.policy": "compact", "segment.ms": "500", "delete.retention.ms": "500", "min.cleanable.dirty.ratio": "0.01",
}

// An empty value is a tombstone.
type tableWrite struct {
	Key, Value string
	Outcome    outcome
}

// What a reader of one replica ended with.
type tableReading struct {
	Node          int32
	ReadCommitted bool
	Values        map[string]string
}

// Writes and deletes keys, one after another, of which half are in transactions. The keys grow in number, so that many are
// left alone for good and a wrong value is not overwritten.
func writeTable(running context.Context) []tableWrite {
	replace := func() *kgo.Client {
		return connect(kgo.TransactionalID("chaos-table"), kgo.TransactionTimeout(5*time.Second))
	}
	plain, transactional := connect(), replace()
	defer func() { plain.Close(); transactional.Close() }()
	var writes []tableWrite
	for ; running.Err() == nil; time.Sleep(pause) {
		write := tableWrite{Key: strconv.Itoa(rand.IntN(4 + len(writes)/3))}
		sent := &kgo.Record{Topic: tableTopic, Key: []byte(write.Key)}
		if rand.IntN(3) > 0 {
			write.Value = strconv.Itoa(len(writes))
			sent.Value = []byte(write.Value)
		}
		var err error
		if rand.IntN(2) == 0 {
			write.Outcome = outcomeOf(plain.ProduceSync(context.Background(), sent).FirstErr())
		} else if write.Outcome, err = writeInTransaction(transactional, sent); err != nil {
			transactional.Close()
			transactional = replace()
		}
		writes = append(writes, write)
	}
	return writes
}

func writeInTransaction(kafka *kgo.Client, sent *kgo.Record) (outcome, error) {
	if err := kafka.BeginTransaction(); err != nil {
		return failed, err
	}
	if err := kafka.ProduceSync(context.Background(), sent).FirstErr(); err != nil {
		return failed, err
	}
	if rand.IntN(3) == 0 {
		return failed, kafka.EndTransaction(context.Background(), kgo.TryAbort)
	}
	err := kafka.EndTransaction(context.Background(), kgo.TryCommit)
	return outcomeOf(err), err
}

// Reads every replica at both isolation levels, up to a last record. A transaction that hangs keeps that from showing.
func checkReplicas(writes []tableWrite) []anomaly {
	kafka := connect()
	defer kafka.Close()
	last := &kgo.Record{Topic: tableTopic, Key: []byte("end"), Value: []byte("end")}
	must(kafka.ProduceSync(context.Background(), last).FirstErr())
	writes = append(writes, tableWrite{"end", "end", succeeded})
	var anomalies []anomaly
	for node := range int32(nodeCount) {
		for _, readCommitted := range []bool{true, false} {
			// Compaction can take a tombstone from under a reader that has seen the value. It cannot do the same twice.
			var found, before []anomaly
			for again := true; again; again = len(found) > 0 && !slices.Equal(found, before) {
				before, found = found, checkTable(writes, readReplica(kafka, node+1, readCommitted, last.Offset))
			}
			anomalies = append(anomalies, found...)
		}
	}
	return anomalies
}

// A client of franz-go cannot be told which replica to read, so this sends the fetches itself.
func readReplica(kafka *kgo.Client, node int32, readCommitted bool, last int64) tableReading {
	reading := tableReading{node, readCommitted, map[string]string{}}
	options := kgo.ProcessFetchPartitionOpts{Topic: tableTopic, IsolationLevel: kgo.ReadUncommitted()}
	if readCommitted {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	for options.Offset <= last {
		answer, err := fetchTable(kafka, node, readCommitted, options.Offset)
		if err != nil {
			time.Sleep(pause)
			continue
		}
		var fetched kgo.FetchPartition
		fetched, options.Offset = kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		must(fetched.Err)
		for _, it := range fetched.Records {
			reading.Values[string(it.Key)] = string(it.Value)
		}
	}
	return reading
}

func fetchTable(kafka *kgo.Client, node int32, readCommitted bool, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	described, err := describe(kafka, tableTopic)
	if err != nil {
		return nil, err
	}
	request, wanted, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopic(), kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 1<<20
	wanted.Topic, wanted.TopicID, wanted.Partitions = tableTopic, described.TopicID, append(wanted.Partitions, partition)
	request.Topics, request.MinBytes, request.MaxWaitMillis = append(request.Topics, wanted), 1, 500
	if readCommitted {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(context.Background(), kafka.Broker(int(node)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 {
		return nil, fmt.Errorf("the fetch gave error %d", response.ErrorCode)
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

// A key must end as its last write that succeeded, or as one whose outcome is unknown. An aborted one may show too under
// read_uncommitted.
func checkTable(writes []tableWrite, reading tableReading) []anomaly {
	settled, possible, aborted := map[string]string{}, map[string][]string{}, map[string][]string{}
	var keys []string
	for _, it := range writes {
		keys = append(keys, it.Key)
		switch {
		case it.Outcome == succeeded:
			settled[it.Key] = it.Value
		case it.Outcome == unknown || !reading.ReadCommitted:
			possible[it.Key] = append(possible[it.Key], it.Value)
		default:
			aborted[it.Key] = append(aborted[it.Key], it.Value)
		}
	}
	slices.Sort(keys)
	var anomalies []anomaly
	for _, key := range slices.Compact(keys) {
		shown, kind := reading.Values[key], "stale-key"
		switch {
		case shown == settled[key] || slices.Contains(possible[key], shown):
			continue
		case shown == "":
			kind = "lost-key"
		case slices.Contains(aborted[key], shown):
			kind = "G1a"
		case settled[key] == "":
			kind = "resurrected-key"
		}
		detail := fmt.Sprintf("key %s ends as %q on node %d, and not as %q", key, shown, reading.Node, settled[key])
		anomalies = append(anomalies, anomaly{kind, detail})
	}
	return anomalies
}
