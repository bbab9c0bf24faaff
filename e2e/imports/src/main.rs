//! Checks that the imports inside each crate of the workspace run one way. `make check-imports` runs it.
//!
//! It reads paths, in `use` items, in code and in macros, and follows re-exports to where a name is defined. It knows no
//! types, so it does not see a call of a method that another module implements. Test code may import anything.

mod modules;
mod resolve;
mod rules;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use modules::Modules;
use rules::Rules;

/// What is needed of the output of `cargo metadata`.
#[derive(Deserialize)]
struct Workspace {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    imports: Rules,
}

fn main() -> Result<ExitCode> {
    let workspace = workspace()?;
    let read = |file: &Path| std::fs::read_to_string(workspace.workspace_root.join(file));
    let mut faults = 0;
    for package in workspace.packages {
        let rules = package.metadata.map(|metadata| metadata.imports).unwrap_or_default();
        let mut crates = Vec::new();
        for target in package.targets.iter().filter(|it| it.kind.iter().any(|kind| kind == "lib" || kind == "bin")) {
            crates.push(Modules::read(target.src_path.strip_prefix(&workspace.workspace_root)?, &read)?);
        }
        for fault in rules.check(&crates) {
            eprintln!("{}: {fault}\n", package.name);
            faults += 1;
        }
    }
    if faults == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("Faults in the imports: {faults}. docs/architecture.md explains the layers.");
    Ok(ExitCode::FAILURE)
}

fn workspace() -> Result<Workspace> {
    let mut cargo = Command::new("cargo");
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit());
    let output = cargo.output().context("cargo cannot be run")?;
    ensure!(output.status.success(), "`cargo metadata` has failed. Run this inside the workspace.");
    serde_json::from_slice(&output.stdout).context("a [package.metadata.imports] cannot be read")
}
