//! The harness for tests against real processes, real clients, Apache Kafka and Kubernetes.
//!
//! It blocks, and panics with the cause when something fails, so that a test reads from top to bottom.

pub mod apache_kafka;
mod client;
mod cluster;
pub mod differential;
pub mod groups;
pub mod kcat;
pub mod kubernetes;
pub mod numbered;
mod port;
mod process;
pub mod prometheus;
pub mod provider;
pub mod records;
pub mod requests;
pub mod sasl;
mod scratch;
pub mod seaweedfs;
pub mod share;
pub mod streams;
pub mod tiering;
mod usage;
mod wait;

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;

pub use client::{Client, idle_connection};
pub use cluster::{Builder, Cluster, Engine, Node, Roles, Topic};
pub use port::Port;
pub use process::{Outcome, Process, attempt, run};
pub use records::Batch;
pub use rustix::process::Signal;
pub use scratch::Scratch;
pub use usage::Usage;
pub use wait::{Observation, PATIENCE, eventually, within};

/// The kraftd binary: `KRAFTD_BIN`, or the debug build.
pub fn kraftd() -> Command {
    let path = env::var_os("KRAFTD_BIN").map_or_else(|| target_dir().join("debug/kraftd"), PathBuf::from);
    assert!(path.exists(), "{} does not exist; run `cargo build -p kraftd`", path.display());
    Command::new(path)
}

/// The `e2e` folder of the source tree.
pub fn e2e_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Cargo's target directory.
pub fn target_dir() -> PathBuf {
    e2e_dir().with_file_name("").join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn rng() -> fastrand::Rng {
    fastrand::Rng::with_seed(RandomState::new().hash_one(()))
}
