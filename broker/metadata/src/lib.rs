//! The immutable image of the cluster: how records change it, what differs between two, and its snapshot.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod configs;
mod difference;
pub mod feature;
mod image;
mod loader;
mod partition;
mod registration;
mod replay;
#[cfg(test)]
mod tests;
mod topic;
mod version;

pub use configs::{ConfigResource, Configs, ResourceKind};
pub use feature::{FeatureError, bootstrap_records};
pub use image::Image;
pub use loader::Loader;
pub use partition::Partition;
pub use registration::{Broker, ControllerNode};
pub use replay::ReplayError;
pub use topic::{PartitionChange, Topic, TopicChange};
pub use version::{MetadataVersion, UnsupportedVersion};
