//! Which patterns are valid and what they match, in the two requests that take RE2/J's syntax.

use kraftd_e2e::differential::compare;
use kraftd_e2e::{eventually, groups};
use kraftd_protocol::{ConsumerGroupHeartbeatRequest, ListTransactionsRequest};
use kraftd_wire::ErrorCode;

use super::transactions::init;
use super::unknown_topic;

const NAMES: [&str; 24] = [
    "a", "b", "A", "k", "aa", "ab", "aB", "a1", "a-", "a.", "a\n", "a{", "a{,2}", "1", "-", "]", "[", "&", "_", "^",
    "a b", "é", "Ω", "\u{212a}",
];

/// What patterns are strung together from.
const PIECES: &str = r"a a a b k A 1 - - . . _ & && ~~ : , é ω ^ $ | | ( ( ) ) (?: (?i) (?i) (?i: (?-i) (?s) (?m) (?U) (?x) (?) (?-)
    (?P<n> (?<n> (?= * * + ? *? { } {2} {1,} {0,2} {,2} {2,1} {01} {1001} [ [ [ [^ [^ ] ] ] ] a-z [:alpha:] [:^lower:] [:up:]
    [: :] \ \d \D \w \W \s \S \b \B \A \z \Z \Q \E \. \- \] \_ \< \n \e \C \0 \1 \141 \8 \x61 \x6 \x{41} \x{d800} \x{110000}
    \pL \PL \p{Lu} \P{Nd} \p{^Greek} \p{Latin} \p{Any} \p{Alpha} \p{greek} \p";

fn patterns(count: usize) -> Vec<String> {
    let pieces = Vec::from_iter(PIECES.split_whitespace());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pattern = |index: usize| {
        let length = rng.usize(1..=4);
        let text = String::from_iter((0..length).map(|_| pieces[rng.usize(..pieces.len())]));
        // Bare strings of pieces would seldom be a class, or match a name.
        match index % 5 {
            0 => format!("[{text}]+"),
            1 => format!("(?i)[^{text}]"),
            2 => format!("a{text}"),
            3 => format!(".?{text}.?"),
            _ => text,
        }
    };
    (0..count).map(&mut pattern).collect()
}

#[test]
fn a_pattern_lists_the_transactional_ids_that_it_matches_in_re2j() {
    compare(|side| {
        let producer_id_filters = Vec::from(NAMES.map(|name| {
            eventually("the coordinator is ready", || {
                side.client().call(&groups::find(name, 1));
                Some(side.client().call(&init(name))).filter(|it| it.error_code.is_ok()).map(|it| it.producer_id)
            })
        }));
        let all = ListTransactionsRequest { producer_id_filters, ..Default::default() };
        eventually("every shard is loaded", || side.client().call(&all).transaction_states.len() == NAMES.len());
        for pattern in patterns(3000) {
            let request = ListTransactionsRequest { transactional_id_pattern: Some(pattern.clone()), ..all.clone() };
            let answer = side.client().call(&request);
            let mut names = Vec::from_iter(answer.transaction_states.into_iter().map(|it| it.transactional_id));
            names.sort();
            side.note(&pattern, &format!("{} {names:?}", answer.error_code));
        }
    });
}

#[test]
fn a_subscription_takes_the_patterns_that_re2j_takes() {
    compare(|side| {
        let group = side.name("group");
        groups::coordinator(side.cluster(), &group);
        for pattern in patterns(200) {
            let join = ConsumerGroupHeartbeatRequest {
                subscribed_topic_regex: Some(pattern.clone()),
                ..groups::consumer_join(&group, "a", &unknown_topic())
            };
            let code = side.client().call(&join).error_code;
            assert!([ErrorCode::NONE, ErrorCode::INVALID_REGULAR_EXPRESSION].contains(&code), "{pattern}: {code}");
            side.note(&pattern, &code);
        }
    });
}
