//! What the backup's pod runs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;

use super::orders::{file, is_for_this_pod};
use crate::paths::ORDER_FILE;
use crate::volume::Permit;

/// Waits for this very pod's permit, and becomes `kraftd backup run`.
pub async fn run(flags: &[String]) -> Result<()> {
    info!("waiting for the operator to name the owner of the backup");
    let permit = loop {
        let given = fs::read(file(ORDER_FILE)).ok().and_then(|text| serde_json::from_slice::<Permit>(&text).ok());
        match given.filter(is_for_this_pod) {
            Some(permit) => break permit,
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    let error = Command::new("kraftd").args(["backup", "run", "--owner", &permit.owner]).args(flags).exec();
    Err(error).context("cannot run kraftd")
}
