//! The controller: a request and an image give records and a response.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
