"""confluent-kafka as a console client.

`produce BOOTSTRAP TOPIC` writes each line of standard input at acks=all;
`consume BOOTSTRAP TOPIC GROUP PROTOCOL` prints each value and commits.
"""

import sys

from confluent_kafka import Consumer, KafkaError, Message, Producer


def fail_unless_delivered(error: KafkaError | None, _: Message) -> None:
    if error is not None:
        raise RuntimeError(error)


def produce(bootstrap: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for line in sys.stdin:
        value = line.rstrip("\n")
        producer.produce(topic, value, key=value, on_delivery=fail_unless_delivered)
        producer.poll(0)
    producer.flush()


def consume(bootstrap: str, topic: str, group: str, protocol: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "group.protocol": protocol,
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([topic])
    while True:
        message = consumer.poll(1.0)
        if message is None:
            continue
        if message.error() is not None:
            print(message.error(), file=sys.stderr)
        else:
            print((message.value() or b"").decode(), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "produce":
        produce(*sys.argv[2:])
    else:
        consume(*sys.argv[2:])
