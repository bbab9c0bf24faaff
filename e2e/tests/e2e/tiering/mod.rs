//! Tiered storage on real stores, and beside Apache Kafka with Aiven's plug-in.

mod store;
