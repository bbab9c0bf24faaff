//! Each way to install kraftd works: from the files of `make dist` alone, and with cargo. `make test-dist` runs these.

mod cluster;
mod machine;

use std::fs;
use std::process::Command;

use kraftd_e2e::{run, target_dir};
use tempfile::TempDir;

use crate::manual::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A folder outside the checkout.
fn elsewhere() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(!folder.path().starts_with(repository()), "TMPDIR must not be in the checkout");
    folder
}

/// Copies a release as a user would download it, and verifies that every file has its checksum.
fn download() -> TempDir {
    let folder = elsewhere();
    let mut names = Vec::new();
    for file in target_dir().join("dist").read_dir().expect("`make dist` has run") {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        names.push(file.file_name().into_string().unwrap());
    }
    let verified = run(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&folder));
    names.retain(|name| !verified.lines().any(|line| line == format!("{name}: OK")));
    assert_eq!(names, ["SHA256SUMS"], "only the list itself has no checksum");
    folder
}
