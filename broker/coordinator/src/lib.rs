//! Consumer groups and transactions.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
