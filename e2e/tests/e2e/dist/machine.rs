//! Installing the programs.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use kraftd_e2e::{Process, Scratch, run, target_dir};

use super::{VERSION, download, elsewhere};
use crate::manual::{follow_the_readme, readme_commands, repository};

const BUILD_LIMIT: Duration = Duration::from_secs(3600);

fn assert_version(folder: &Path, program: &str) {
    let stated = run(Command::new(folder.join(program)).arg("--version").current_dir(folder));
    assert_eq!(stated.split_whitespace().last(), Some(VERSION), "{program}");
}

#[test]
fn the_released_binaries_have_the_version_and_serve_a_record() {
    let release = download();
    for program in ["kraftd", "kraftd-operator", "kubectl-kraftd"] {
        assert_version(release.path(), program);
    }
    follow_the_readme(release.path());
}

/// It installs what is committed. A debug build shows as well as any that the repository has all that it takes.
#[test]
fn the_readmes_cargo_command_installs_working_programs_from_git() {
    let scratch = Scratch::create();
    let root = elsewhere();
    for command in readme_commands().iter().filter(|command| command.starts_with("cargo install ")) {
        assert!(command.contains(" --git "), "{command}");
        let command = command.replace("$PWD", "$CLONE");
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{command} --debug --root .")]).current_dir(&root).env("CLONE", repository());
        // In the workspace's own folder it would replace the programs that other tests run.
        shell.env("CARGO_TARGET_DIR", target_dir().join("e2e/install"));
        let cargo = Process::spawn(&mut shell, &scratch.path().join("cargo.log"));
        assert!(cargo.wait_within(BUILD_LIMIT).success(), "{command}");
    }
    let binaries = root.path().join("bin");
    for program in ["kraftd", "kubectl-kraftd"] {
        assert_version(&binaries, program);
    }
    follow_the_readme(&binaries);
}
