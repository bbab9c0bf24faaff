//! A Kafka broker and KRaft controller.

fn main() {}
