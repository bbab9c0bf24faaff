//! The rights that each API needs. A request cannot enter the table of APIs without its guard, and the guard runs
//! before the handler, which so sees only what the client may do.

mod cluster;
mod configs;
mod groups;
mod offsets;
mod rule;
mod share;
mod streams;
mod tokens;
mod topics;
mod transactions;

pub(super) use rule::{Guarded, Ruling};
