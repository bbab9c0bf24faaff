//! Kafka's requests, responses and stored records.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
