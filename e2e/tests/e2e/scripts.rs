//! The scripts that build images and pick a Kubernetes, on machines that are imitated by stand-ins for their programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use kraftd_e2e::{Outcome, Scratch, attempt, e2e_dir};

/// Runs a line of shell in the repository, with these scripts first on the PATH. `$OUT` is an empty folder.
fn on_machine(programs: &[(&str, &str)], line: &str) -> Outcome {
    let scratch = Scratch::create();
    for (name, script) in programs {
        let path = scratch.write(name, &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let out = scratch.path().join("out");
    fs::create_dir(&out).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).current_dir(e2e_dir().with_file_name("")).env("OUT", out);
    shell.env("PATH", format!("{}:{}", scratch.path().display(), std::env::var("PATH").unwrap()));
    for variable in ["KUBE_CONTEXT", "KUBE_PROVIDER", "MAKEFLAGS"] {
        shell.env_remove(variable);
    }
    attempt(&mut shell, "")
}

#[track_caller]
fn assert_refused(outcome: &Outcome, words: &str) {
    assert!(!outcome.status.success() && outcome.stderr.contains(words), "expected {words:?}: {outcome:?}");
    assert!(!outcome.stderr.contains("cargo was run"), "{outcome:?}");
}

const CARGO: (&str, &str) = ("cargo", "echo cargo was run >&2; exit 1");

/// Docker's legacy builder runs every stage, also one that the image does not need.
#[test]
fn every_stage_of_the_dockerfile_can_be_built_from_a_clone() {
    let dockerfile = crate::manual::page("Dockerfile");
    let sources = Vec::from_iter(dockerfile.lines().filter_map(|line| line.strip_prefix("COPY ")?.split(' ').next()));
    assert_eq!(sources, [".", "--from=compiler"]);
}

#[test]
fn an_image_of_local_binaries_compiles_nothing_and_has_the_loader_where_they_look_for_it() {
    // As on Arch, where the loader's own name is a link.
    let ldd = r#"printf '\t/lib64/ld-linux.so.2 => %s (0x7f)\n' "$OUT/ld-linux.so.2""#;
    let docker =
        r#"[ "$1" = build ] || exit 0; cat "$4" >"$OUT/seen"; for last; do :; done; find "$last" >>"$OUT/seen""#;
    let line = r#"cd "$OUT"; touch ld-linux.so.2; install /bin/sh kraftd; install /bin/sh kraftd-operator; cd -
        e2e/kubernetes/image kraftd "$OUT" "$OUT/image.tar"; cat "$OUT/seen""#;
    let outcome = on_machine(&[("ldd", ldd), ("docker", docker)], line);
    let seen = &outcome.stdout;
    assert_eq!(Vec::from_iter(seen.lines().filter(|line| line.starts_with("FROM"))), ["FROM scratch"], "{outcome:?}");
    for words in [
        "USER 1000:1000",
        "ENTRYPOINT",
        "--from-env",
        "image/lib64/ld-linux.so.2",
        "image/usr/local/bin/kraftd-operator",
    ] {
        assert!(seen.contains(words), "{words} is not in {seen}");
    }
}

#[test]
fn macos_is_told_what_to_do_before_anything_is_compiled() {
    for target in ["image", "dist", "demo", "test-kubernetes", "e2e"] {
        assert_refused(&on_machine(&[("uname", "echo Darwin"), CARGO], &format!("make {target}")), "docker build");
    }
}

#[test]
fn the_long_tests_say_at_once_that_kinds_volumes_will_not_do() {
    let docker = [("docker", "exit 0"), CARGO];
    assert_refused(&on_machine(&docker, "make e2e"), "KUBE_PROVIDER=kind");
    for line in ["KUBE_PROVIDER=kind e2e/kubernetes/cluster test check", "make check-long TEST=limits::"] {
        let outcome = on_machine(&docker, line);
        assert!(outcome.status.success(), "{outcome:?}");
    }
}

#[test]
fn a_clone_without_the_last_release_is_told_how_to_get_it() {
    let line = r#"mkdir "$OUT/e2e"; cp -r e2e/kubernetes "$OUT/e2e"; git init -q "$OUT"
        CARGO_TARGET_DIR="$OUT/target" "$OUT/e2e/kubernetes/release""#;
    assert_refused(&on_machine(&[CARGO], line), "git fetch --unshallow");
}
