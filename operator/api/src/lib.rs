//! The resources of the API group `kraftd.io`. Their doc comments are what `kubectl explain` shows.

mod access;
mod additions;
mod definition;
mod engine;
mod pool;
mod preview;
mod scaling;
mod spec;
mod status;
mod stores;
mod template;
mod tenants;
mod topic;
mod user;
mod values;

pub use access::*;
pub use definition::{definitions, preview_definition};
pub use engine::Engine;
pub use pool::*;
pub use preview::*;
pub use scaling::*;
pub use spec::*;
pub use status::*;
pub use stores::*;
pub use template::PodTemplate;
pub use tenants::Tenants;
pub use topic::*;
pub use user::*;
pub use values::Setting;
