//! Who a connection's client is, what it may do, and how fast.

mod access;
mod callers;
mod client;
mod failures;
mod issuers;
mod login;
mod policies;
mod proof;
mod realm;
mod sasl;
mod sessions;
mod tokens;

pub use access::Access;
pub use callers::Caller;
pub(crate) use callers::caller;
pub use client::{Client, Principal};
pub(crate) use policies::Policies;
pub(crate) use realm::{Realms, check_sasl_change};
pub(crate) use sasl::{Admission, Authenticator, SASL_APIS};
