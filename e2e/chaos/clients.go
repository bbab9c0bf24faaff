package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topic      = "chaos"
	partitions = 4
	pause      = 40 * time.Millisecond
)

var workers = []func(context.Context, *client){produce, produce, transact, transact, consume, subscribe, subscribe}

type client struct {
	process int
	history *history
	// Where its consumer goes on after it has been replaced.
	next [partitions]int64
}

func connect(options ...kgo.Opt) *kgo.Client {
	kafka, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers("10.77.0.1:9092", "10.77.0.2:9092", "10.77.0.3:9092", "10.77.0.4:9092", "10.77.0.5:9092"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.FetchMaxWait(500 * time.Millisecond),
	}, options...)...)
	must(err)
	return kafka
}

func createTopic(name string, partitions int32, replicas int16, settings map[string]string) {
	kafka, request, wanted := connect(), kmsg.NewPtrCreateTopicsRequest(), kmsg.NewCreateTopicsRequestTopic()
	defer kafka.Close()
	wanted.Topic, wanted.NumPartitions, wanted.ReplicationFactor = name, partitions, replicas
	for key, value := range settings {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request.Topics = append(request.Topics, wanted)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(context.Background(), kafka)
		if err != nil || len(metadata.Brokers) < nodeCount {
			continue
		}
		response, err := request.RequestWith(context.Background(), kafka)
		if err == nil && slices.Contains([]int16{0, kerr.TopicAlreadyExists.Code}, response.Topics[0].ErrorCode) {
			return
		}
	}
	log.Fatal("the cluster has not formed")
}

func awaitFullISRs() {
	kafka := connect()
	defer kafka.Close()
	lags := func(topic kmsg.MetadataResponseTopic) bool {
		return slices.ContainsFunc(topic.Partitions, func(it kmsg.MetadataResponseTopicPartition) bool { return len(it.ISR) < len(it.Replicas) })
	}
	await("every ISR to fill", func() bool {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(context.Background(), kafka)
		return err == nil && !slices.ContainsFunc(metadata.Topics, lags)
	})
}

func describe(kafka *kgo.Client, name string) (*kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	metadata, err := request.RequestWith(context.Background(), kafka)
	if err != nil {
		return nil, err
	}
	return &metadata.Topics[0], kerr.ErrorForCode(metadata.Topics[0].ErrorCode)
}

func (c *client) assignment() kgo.Opt {
	offsets := map[int32]kgo.Offset{}
	for partition, next := range c.next {
		offsets[int32(partition)] = kgo.NewOffset().At(next)
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets})
}

// Sends a few records, and gives them with the offsets that were acknowledged.
func (c *client) send(kafka *kgo.Client) ([]record, error) {
	records, sent := make([]*kgo.Record, 1+rand.IntN(3)), []record{}
	for i := range records {
		sent = append(sent, record{rand.Int32N(partitions), -1, c.history.newValue()})
		records[i] = &kgo.Record{Topic: topic, Partition: sent[i].Partition, Value: strconv.AppendInt(nil, sent[i].Value, 10)}
	}
	results := kafka.ProduceSync(context.Background(), records...)
	for _, result := range results {
		if result.Err == nil {
			sent[slices.Index(records, result.Record)].Offset = result.Record.Offset
		}
	}
	return sent, results.FirstErr()
}

func (c *client) poll(kafka *kgo.Client) []record {
	waiting, stop := context.WithTimeout(context.Background(), pause)
	defer stop()
	fetches, polled := kafka.PollFetches(waiting), []record{}
	fetches.EachError(func(_ string, _ int32, err error) {
		if loss := new(kgo.ErrDataLoss); errors.As(err, &loss) {
			log.Fatalf("process %d: %v", c.process, err)
		}
	})
	fetches.EachRecord(func(it *kgo.Record) {
		value, err := strconv.ParseInt(string(it.Value), 10, 64)
		must(err)
		polled, c.next[it.Partition] = append(polled, record{it.Partition, it.Offset, value}), it.Offset+1
	})
	return polled
}

func outcomeOf(err error) outcome {
	if err != nil {
		return unknown
	}
	return succeeded
}

func produce(running context.Context, c *client) {
	kafka := connect()
	defer kafka.Close()
	for ; running.Err() == nil; time.Sleep(pause) {
		sent, err := c.send(kafka)
		c.history.add(operation{Process: c.process, Outcome: outcomeOf(err), Sent: sent})
	}
}

// After any error the producer is replaced, which ends whatever the old one left open.
func transact(running context.Context, c *client) {
	for err := errors.New("not begun"); err != nil; {
		kafka := connect(c.assignment(), kgo.TransactionalID(fmt.Sprint("chaos-", c.process)), kgo.TransactionTimeout(5*time.Second))
		for err = c.transaction(kafka); err == nil && running.Err() == nil; {
			err = c.transaction(kafka)
		}
		kafka.Close()
	}
}

func (c *client) transaction(kafka *kgo.Client) error {
	if err := kafka.BeginTransaction(); err != nil {
		time.Sleep(pause)
		return err
	}
	op := operation{Process: c.process, Outcome: failed, Transactional: true, Polled: c.poll(kafka)}
	defer func() { c.history.add(op) }()
	var err error
	if op.Sent, err = c.send(kafka); err != nil {
		return err
	}
	op.Polled = append(op.Polled, c.poll(kafka)...)
	time.Sleep(pause)
	if rand.IntN(5) == 0 {
		return kafka.EndTransaction(context.Background(), kgo.TryAbort)
	}
	err = kafka.EndTransaction(context.Background(), kgo.TryCommit)
	op.Outcome = outcomeOf(err)
	return err
}

// Now and then it goes back, so that old records are read again from whoever leads by then.
func consume(running context.Context, c *client) {
	for running.Err() == nil {
		for partition := range c.next {
			c.next[partition] = max(0, c.next[partition]-500)
		}
		kafka := connect(c.assignment())
		for polls := 0; polls < 100 && running.Err() == nil; polls++ {
			c.history.add(operation{Process: c.process, Outcome: succeeded, Repositioned: polls == 0, Polled: c.poll(kafka)})
			time.Sleep(pause)
		}
		kafka.Close()
	}
}

func subscribe(running context.Context, c *client) {
	kafka := connect(kgo.ConsumerGroup("chaos"), kgo.ConsumeTopics(topic), kgo.AutoCommitInterval(500*time.Millisecond),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(6*time.Second))
	defer kafka.Close()
	for ; running.Err() == nil; time.Sleep(pause) {
		c.history.add(operation{Process: c.process, Outcome: succeeded, Repositioned: true, Polled: c.poll(kafka)})
	}
}

// Reads all that is committed, up to a last record in each partition. A transaction that hangs keeps that from showing.
func readAll() []record {
	reader := &client{}
	kafka, final := connect(reader.assignment()), []record{}
	defer kafka.Close()
	for partition := range int32(partitions) {
		must(kafka.ProduceSync(context.Background(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte("0")}).FirstErr())
	}
	for ended := 0; ended < partitions; {
		for _, it := range reader.poll(kafka) {
			if it.Value == 0 {
				ended++
			} else {
				final = append(final, it)
			}
		}
	}
	return final
}
