//! Runs `kraftd` in the pod.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use kraftd_config::Properties;

/// Runs `kraftd storage` with these settings in place of the pod's file.
pub fn storage(arguments: &[&str], properties: &Properties) -> Result<Output> {
    let mut command = Command::new("kraftd");
    command.arg("storage").args(arguments).arg("--config=/dev/stdin");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot run kraftd")?;
    // If it has ended already, its status says why.
    _ = child.stdin.take().map(|mut pipe| pipe.write_all(properties.to_string().as_bytes()));
    Ok(child.wait_with_output()?)
}

/// Passes on what it says as it goes, and fails with its last words.
pub fn run_aloud(command: &mut Command) -> Result<()> {
    let mut child = command.stderr(Stdio::piped()).spawn().context("cannot run kraftd")?;
    let mut last = String::new();
    for line in child.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).lines().map_while(Result::ok)) {
        eprintln!("{line}");
        last = line;
    }
    let status = child.wait()?;
    ensure!(status.code().is_some(), "kraftd was ended by {status}");
    ensure!(status.success(), "{}", without_label(&last));
    Ok(())
}

/// Why it failed.
pub fn last_words(output: &Output) -> String {
    without_label(String::from_utf8_lossy(&output.stderr).lines().next_back().unwrap_or_default()).to_owned()
}

fn without_label(line: &str) -> &str {
    line.trim_start_matches("error: ")
}
