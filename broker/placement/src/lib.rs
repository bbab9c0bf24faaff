//! Where replicas go.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
