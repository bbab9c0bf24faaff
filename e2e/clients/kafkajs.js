// KafkaJS as a console client. `produce BOOTSTRAP TOPIC` writes each line of standard input at acks=all;
// `consume BOOTSTRAP TOPIC GROUP` prints each value and commits.
const readline = require("node:readline");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

const [command, bootstrap, topic, groupId] = process.argv.slice(2);
const kafka = new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.NOTHING, retry: { retries: 20 } });

async function produce() {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for await (const value of readline.createInterface({ input: process.stdin })) {
    await producer.send({ topic, acks: -1, messages: [{ key: value, value }] });
  }
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 500, sessionTimeout: 10000 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => console.log(message.value.toString()) });
}

({ produce, consume })[command]();
