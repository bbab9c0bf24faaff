// sarama as a console client. `produce BOOTSTRAP TOPIC` writes each line of standard input at acks=all;
// `consume BOOTSTRAP TOPIC GROUP` prints each value and commits.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

func main() {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	brokers, topic := strings.Split(os.Args[2], ","), os.Args[3]
	if os.Args[1] == "produce" {
		produce(config, brokers, topic)
	} else {
		consume(config, brokers, topic, os.Args[4])
	}
}

func produce(config *sarama.Config, brokers []string, topic string) {
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Retry.Max = 300
	producer, err := sarama.NewSyncProducer(brokers, config)
	check(err)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(lines.Text())})
		check(err)
	}
	check(lines.Err())
	check(producer.Close())
}

func consume(config *sarama.Config, brokers []string, topic, groupID string) {
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup(brokers, groupID, config)
	check(err)
	// Each call lasts for one generation of the group.
	for {
		if err := group.Consume(context.Background(), []string{topic}, printer{}); err != nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
