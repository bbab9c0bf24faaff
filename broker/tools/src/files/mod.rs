//! The tools that read a node's files. They take no lock and write nothing, so the node may be running.

pub mod batches;
mod decode;
pub mod dump;
mod indexes;
mod json;
pub mod metadata;
pub mod shell;
