//! The command-line tools.

pub mod config_file;
mod scram;
pub mod storage;
