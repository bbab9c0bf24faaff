//! The same requests to kraftd and to Apache Kafka, with a file of cases for each family of APIs.

mod api_versions;
mod balance;
pub mod configs;
mod controller;
mod fetch;
mod groups;
mod log_dirs;
mod metadata;
mod nearest;
mod offsets;
mod patterns;
mod produce;
mod quorum;
mod retries;
mod settings;
mod share;
mod too_few_replicas;
mod topics;
pub mod transactions;

use kraftd_e2e::Topic;
use kraftd_wire::Uuid;

/// A topic that neither side has, by name or by id.
fn unknown_topic() -> Topic {
    Topic { name: "never-created".to_owned(), id: Uuid(0x1234_5678_9abc_def0_1234_5678_9abc_def0) }
}
