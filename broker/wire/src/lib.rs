//! Ids, error codes, codec primitives and record batches.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
