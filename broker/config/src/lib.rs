//! The table of settings, and properties files.
//!
//! The table says what every setting of Apache Kafka is, and what kraftd does about it. Everything else here reads it:
//! the checks on a file and on a dynamic change, typed access, DescribeConfigs and `docs/settings.md`.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod bearer;
pub mod client_metrics;
mod describe;
mod dynamic;
mod effect;
mod error;
mod file;
mod form;
mod layers;
mod listeners;
mod machine;
mod node;
mod offset_reset;
mod plug_in;
mod properties;
mod provided;
mod providers;
mod setting;
mod share;
mod streams;
mod table;
#[cfg(test)]
mod tests;
mod tiering;
mod value;

pub use bearer::TokenSettings;
pub use describe::{Entry, Source, Synonym};
pub use error::{ConfigError, Warning};
pub use file::{check_setting, check_value, is_setting};
pub use layers::{BrokerConfig, GroupConfig, Overridden, TopicConfig};
pub use listeners::{Listener, SecurityProtocol};
pub use machine::{Machine, java_property};
pub use node::{NodeConfig, Roles};
pub use offset_reset::OffsetReset;
pub use plug_in::{PLUG_IN_BACKENDS, PLUG_IN_CLASS};
pub use properties::Properties;
pub use provided::resolve_references;
pub use providers::has_reference;
pub use setting::{Setting, Stance, Type, Update};
pub use streams::{STICKY_ASSIGNOR, StreamsSettings};
pub use table::TOKEN_VALIDATOR;
pub use table::{Broker, Group, Key, PerListener, PerMechanism, Scope, Topic, broker, group, topic};
pub use tiering::KeyHalf;
pub use value::Value;
