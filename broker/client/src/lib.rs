//! The one client of Kafka nodes: for a node's peers, the tools, the operator and the tests.
//!
//! [`session`] is what is said on a connection, and does no I/O. The feature `sockets` adds a `Connection` that carries
//! a session over TCP or TLS, and the calls of `admin` on that.

#[cfg(feature = "sockets")]
pub mod admin;
pub mod session;
#[cfg(feature = "sockets")]
mod socket;

#[cfg(feature = "sockets")]
pub use socket::{
    Cause, Connection, Error, Frames, NoneAnswers, Options, ReceiveError, Stream, TokenSource, dial, explain_tls,
    timeout_ms_within, web,
};
