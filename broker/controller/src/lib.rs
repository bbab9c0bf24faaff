//! The controller: a request and an image give records and a response.
//!
//! The image changes only by replaying the records that a decision wrote. Each module below `draft` and `election`
//! decides one family of requests.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod acls;
mod alter_partition;
mod assignment;
mod config_edits;
mod configs;
mod controller;
mod create_partitions;
mod create_topics;
mod credentials;
mod delete_topics;
mod directories;
mod draft;
mod elect_leaders;
mod election;
mod features;
mod heartbeat;
mod mutation_quota;
mod producer_ids;
mod quotas;
mod reassignment;
mod registration;
mod repeats;
mod sessions;
#[cfg(test)]
mod tests;
mod tokens;
mod topic_name;

pub use config_edits::{AlterConfigs, ConfigEdits, Edit};
pub use controller::{ActivationError, Controller, ControllerRequest, Outcome, Quorum, Sender, Settings};
pub use draft::Batch;
pub use repeats::first_of_each;
pub use sessions::Absence;
pub use tokens::token_owner;
pub use topic_name::check_topic_name;
