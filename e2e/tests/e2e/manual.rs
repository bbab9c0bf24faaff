//! The manual stays true: its links lead somewhere, and the README's commands are those that the tests run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kraftd_e2e::{Process, Scratch, Signal, attempt, e2e_dir, eventually, kraftd};

pub fn repository() -> PathBuf {
    e2e_dir().with_file_name("")
}

pub fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// What a link can name after its `#`.
pub fn anchors(name: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    page(name).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The lines of the README's shell blocks, without their comments.
pub fn readme_commands() -> Vec<String> {
    let readme = page("README.md");
    let lines = readme.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines());
    lines.map(|line| line.split(" #").next().unwrap().trim().to_owned()).filter(|line| !line.is_empty()).collect()
}

#[test]
fn every_link_leads_to_a_page_and_a_section_and_the_readme_lists_every_page() {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let docs = Vec::from_iter(docs.map(|name| format!("docs/{}", name.display())));
    let readme = page("README.md");
    let mut broken =
        Vec::from_iter(docs.iter().filter(|name| !readme.contains(*name)).map(|it| format!("README lacks {it}")));
    for name in docs.iter().map(String::as_str).chain(["README.md", "CHANGELOG.md"]) {
        for link in
            page(name).split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains(':'))
        {
            let (file, section) = link.split_once('#').map_or((link, None), |(file, section)| (file, Some(section)));
            let target = if file.is_empty() { name.into() } else { Path::new(name).with_file_name(file) };
            let has = |section: &str| anchors(target.to_str().unwrap()).iter().any(|anchor| anchor == section);
            if !repository().join(&target).exists() || !section.is_none_or(has) {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// Those of `kraftd` run here, those of `cargo` in `dist`, and those of `kubectl` and `helm` in `kubernetes::tools`.
#[test]
fn the_readme_has_no_command_that_no_test_runs() {
    let makefiles = ["Makefile", "e2e/kubernetes.mk", ".ci/release.mk"].map(page).concat();
    for command in readme_commands() {
        let is_known = match Vec::from_iter(command.split(' '))[..] {
            ["make", target] => makefiles.contains(&format!("\n{target}:")),
            // The README's limits say that this one is not tested.
            ["docker", "build", ..] => true,
            ["cargo", "install", ..] | ["kubectl" | "helm" | "kraftd" | "echo", ..] => true,
            _ => false,
        };
        assert!(is_known, "{command}");
    }
}

/// This process's PATH, with a folder before it.
pub fn path_with(binaries: &Path) -> String {
    format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap())
}

/// Runs the README's commands for a local cluster, as they stand but for the port.
pub fn follow_the_readme(binaries: &Path) {
    let scratch = Scratch::create();
    let path = path_with(binaries);
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).env("PATH", &path).env("TMPDIR", scratch.path()).current_dir(scratch.path());
        shell
    };
    let mut commands = readme_commands().into_iter().filter(|it| it.starts_with("kraftd ") || it.starts_with("echo "));
    let dev = format!("exec {} --port 0", commands.next().expect("the first starts the cluster"));
    let dev = Process::spawn(&mut shell(&dev), &scratch.path().join("dev.log"));
    let address = eventually("dev is ready", || {
        Some(dev.output().split_once("Ready: bootstrap.servers=")?.1.split_once([',', '\n'])?.0.to_owned())
    });
    let mut printed = String::new();
    for command in commands {
        assert!(command.contains("127.0.0.1:9092"), "{command}");
        // The tests' own disk may be as full as it likes.
        let command = command.replace("127.0.0.1:9092", &address).replace(" doctor", " doctor --disk-threshold 100");
        let outcome = attempt(&mut shell(&command), "");
        assert!(outcome.status.success(), "{command}: {outcome:?}");
        printed += &outcome.stdout;
    }
    assert!(printed.starts_with("hello\n") && printed.ends_with("Nothing is wrong.\n"), "{printed}");
    dev.signal(Signal::INT);
    assert!(dev.wait().success());
}

#[test]
fn the_readmes_local_cluster_takes_and_returns_a_record() {
    follow_the_readme(Path::new(kraftd().get_program()).parent().unwrap());
}
