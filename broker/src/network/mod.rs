//! The kernel's sockets and tokio's tasks, for the connections that `kraftd_network` serves.

mod kernel;
mod page_cache;
mod port;
mod runtime;
#[cfg(test)]
mod tests;
mod transport;

pub use port::Port;
pub use runtime::Tokio;
pub use transport::{Listening, cold_readers};
