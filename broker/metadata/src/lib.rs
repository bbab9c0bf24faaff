//! The immutable image of the cluster, and its deltas.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
