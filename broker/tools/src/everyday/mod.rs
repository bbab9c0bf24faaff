//! The commands that stand in for Kafka's scripts.

pub mod acls;
pub mod api_versions;
pub mod configs;
pub mod consume;
pub mod elect;
pub mod features;
pub mod groups;
mod plan;
pub mod produce;
pub mod quorum;
pub mod quotas;
pub mod reassign;
mod reset;
mod tasks;
pub mod topics;
pub mod transactions;
pub mod users;
mod voters;
