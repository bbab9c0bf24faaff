//! The commands that stand in for Kafka's scripts.

pub mod api_versions;
pub mod configs;
pub mod consume;
pub mod elect;
pub mod groups;
mod plan;
pub mod produce;
pub mod quorum;
pub mod reassign;
mod reset;
pub mod topics;
