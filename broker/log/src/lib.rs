//! A partition's segments, indexes and producer state, on any disk.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
