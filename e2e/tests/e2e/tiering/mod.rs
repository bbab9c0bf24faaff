//! Tiered storage on real stores, and beside Apache Kafka with Aiven's plug-in.

mod answers;
mod doctor;
mod history;
mod outage;
mod owner;
mod programs;
mod store;
