//! Each target on some of its seeds, and on variations of them. `make fuzz` goes much further.

use kraftd_fuzz::TARGETS;

fn survives(name: &str, seeds: usize, variations: usize) {
    let target = TARGETS.iter().find(|it| it.name == name).expect("a target of that name");
    let mut rng = fastrand::Rng::with_seed(1);
    for mut input in (target.seeds)().into_iter().take(seeds).filter(|seed| !seed.is_empty()) {
        (target.run)(&input);
        for _ in 0..variations {
            let position = rng.usize(..input.len());
            let original = std::mem::replace(&mut input[position], rng.u8(..));
            (target.run)(&input);
            input[position] = original;
        }
    }
}

#[test]
fn no_request_brings_a_node_down() {
    survives("broker", 12, 0);
    survives("controller", 12, 0);
}

#[test]
fn no_damaged_file_makes_a_node_panic() {
    survives("files", 12, 0);
}

#[test]
fn a_batch_is_refused_or_can_be_read_back() {
    survives("batches", 20, 200);
}

#[test]
fn no_text_makes_a_parser_panic_or_lets_a_stranger_in() {
    survives("texts", 5, 200);
}
