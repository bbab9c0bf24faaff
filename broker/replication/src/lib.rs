//! A partition's leader and follower: the ISR and the high watermark.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
