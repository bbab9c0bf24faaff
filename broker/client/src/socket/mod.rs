//! Sessions over TCP and TLS, on tokio.

mod connection;
mod dial;
mod error;
mod frames;
#[cfg(test)]
pub(crate) mod scripted;
#[cfg(test)]
mod tests;
mod tls_words;
mod tokens;
pub mod web;

pub use connection::{Connection, Options, timeout_ms_within};
pub use dial::dial;
pub use error::{Cause, Error, NoneAnswers};
pub use frames::{Frames, ReceiveError, Stream};
pub use tls_words::explain_tls;
pub use tokens::TokenSource;
