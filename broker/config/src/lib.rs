//! The table of settings, and properties files.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
