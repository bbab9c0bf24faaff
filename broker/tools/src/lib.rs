//! The command-line tools.

pub mod config_file;
pub mod storage;
