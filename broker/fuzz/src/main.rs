//! libFuzzer on the target that `KRAFTD_FUZZ_TARGET` names. Its first argument is the corpus, which gets the seeds.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use kraftd_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("KRAFTD_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("KRAFTD_FUZZ_TARGET names a target")
});

fn write_seeds() {
    let Some(corpus) = env::args().nth(1).filter(|path| fs::read_dir(path).is_ok()) else { return };
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.run)(input));
