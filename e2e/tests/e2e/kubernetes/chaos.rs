//! A few steps of `make operator-chaos`.

use std::io::{Write, stderr};

use clap::ValueEnum;
use kraftd_e2e::kubernetes::chaos::{self, Kind};

#[test]
fn a_few_random_steps_pass_every_check() {
    if !chaos::can_run() {
        // Unlike eprintln, this is shown although the test passes.
        return writeln!(stderr(), "NOT RUN: the random steps need the project's own Kubernetes").unwrap();
    }
    let summary = chaos::run(1, 3, Kind::value_variants());
    assert_eq!(summary.clean, 3, "{summary}");
}
