//! Writes the protocol's field tables from the specs in Apache Kafka's jars.

fn main() {}
