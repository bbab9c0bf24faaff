//! Administration as a broker serves it: reads come from its own image, and writes go on to the controller.

mod alter_configs;
mod auto_create;
mod cluster;
mod describe_configs;
mod forward;
mod loggers;
mod metadata;
mod topic_partitions;
mod topic_view;

pub use alter_configs::{alter_configs, alter_controller_configs};
pub use auto_create::ensure_topic;
pub use cluster::{describe_brokers, describe_controllers};
pub use describe_configs::{describe_configs, describe_controller_configs, list_config_resources};
pub use forward::forward;
pub use metadata::metadata;
pub use topic_partitions::describe_topic_partitions;

/// A broker's state for administration.
#[derive(Default)]
pub struct Admin {
    connections: forward::Connections,
    creations: auto_create::Creations,
}

/// A field of authorized operations, which has a value only if the request asked for it.
fn operations_if(asked: bool, operations: impl FnOnce() -> i32) -> i32 {
    if asked { operations() } else { i32::MIN }
}
