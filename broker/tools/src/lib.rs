//! The command-line tools.

mod backup;
mod claim;
mod command;
pub mod config_env;
pub mod config_file;
mod doctor;
mod everyday;
mod files;
mod input;
mod machine;
mod output;
mod progress;
mod remote;
mod scram;
pub mod storage;
mod strays;

pub use command::{Tool, with_actions_as_commands};
pub use machine::ThisMachine;
pub use remote::LoadTls;
