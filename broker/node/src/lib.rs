//! A whole Kafka node, on any host.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
