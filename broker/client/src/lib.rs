//! Connections and admin calls to Kafka nodes.

mod admin;
mod connection;
mod dial;
mod error;
mod login;
#[cfg(test)]
mod tests;

pub use connection::{Connection, Options, Transport};
pub use dial::dial;
pub use error::{Cause, Error};
pub use login::Login;
