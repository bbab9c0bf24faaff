//! The resources of the API group `kraftd.io`. Their doc comments are what `kubectl explain` shows.

mod definition;
mod spec;
mod status;

pub use definition::definition;
pub use spec::*;
pub use status::*;
