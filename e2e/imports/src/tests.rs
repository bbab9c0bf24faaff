use std::io;
use std::path::Path;

use crate::modules::Modules;
use crate::rules::Rules;

const LAYERS: &str = r#"{"layers": [["top"], ["left", "right"], ["low"]], "named-only-by": {"left::All": ["top"]}}"#;

/// A crate without faults. Each case adds lines to its files.
const SOUND: [(&str, &str); 7] = [
    ("lib.rs", "mod top; mod left; mod right; mod low; pub use top::Top; pub use left::All; pub struct Root;"),
    ("top.rs", "use crate::left::{All, A}; pub use crate::low::Low; pub struct Top; pub fn run() {}"),
    ("left/mod.rs", "mod a; mod b; pub use a::A; pub use b::*; pub struct All;"),
    ("left/a.rs", "use super::B; pub struct A;"),
    ("left/b.rs", "use crate::right::Right; pub(super) struct B;"),
    ("right.rs", "pub struct Right(crate::low::Low);"),
    ("low.rs", "pub struct Low;"),
];

fn faults(rules: &str, added: &[(&str, &str)]) -> anyhow::Result<Vec<String>> {
    let read = |file: &Path| {
        let parts = SOUND.iter().chain(added).filter(|(name, _)| Path::new(name) == file);
        let lines = Vec::from_iter(parts.map(|(_, text)| *text));
        if lines.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(lines.join("\n")) }
    };
    Ok(serde_json::from_str::<Rules>(rules)?.check(&[Modules::read(Path::new("lib.rs"), &read)?]))
}

/// `expected` is a part of one of the faults, or `None` if there must be none.
#[track_caller]
fn check(rules: &str, added: &[(&str, &str)], expected: Option<&str>) {
    let faults = faults(rules, added).expect("the crate can be read");
    match expected {
        Some(part) => assert!(faults.iter().any(|fault| fault.contains(part)), "{added:?} gave {faults:#?}"),
        None => assert!(faults.is_empty(), "{added:?} gave {faults:#?}"),
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for line in [
        "use crate::top::Top;",
        "use super::top::Top;",
        "use crate::{top::{self as t}};",
        "use crate::top::*;",
        "use crate::Top;",
        "pub use crate::top::Top;",
        "use crate::top::Low as Own;",
        "fn f() { use crate::top::run; }",
        "fn f() { crate::top::run() }",
        "fn f(_: Vec<super::Top>) {}",
        r#"fn f() { println!("{:?}", [crate::top::run()]) }"#,
        "macro_rules! m { () => { $crate::top::run() } }",
    ] {
        check(LAYERS, &[("low.rs", line)], Some("low imports from top, which lies above it"));
    }
    check(LAYERS, &[("low.rs", "mod inner { use super::super::Top; }")], Some("low::inner imports from top"));
    check(LAYERS, &[("low.rs", "use crate::Root;")], Some("low imports from crate"));
}

#[test]
fn a_fault_gives_its_file_and_line() {
    check(LAYERS, &[("low.rs", "use crate::top::Top;")], Some("\n  low.rs:2: crate::top::Top"));
}

#[test]
fn what_is_no_import_passes() {
    for line in [
        "",
        "#[cfg(test)] mod tests { use crate::top::Top; }",
        "/// See [`crate::top::Top`].\nconst NAME: &str = \"crate::top::Top\";",
        "use other::top::Top; use other::*; use another::*; fn f(top: Top) -> Top { top }",
        "pub(in crate::low) struct Hidden;",
    ] {
        check(LAYERS, &[("low.rs", line)], None);
    }
}

#[test]
fn a_cycle_is_found_in_a_layer_and_in_a_folder() {
    check(LAYERS, &[("right.rs", "use crate::left::A;")], Some("cycle: left -> right -> left"));
    check(LAYERS, &[("left/b.rs", "use super::A;")], Some("cycle: left::a -> left::b -> left::a"));
}

#[test]
fn a_folder_depends_on_a_child_that_it_uses_and_not_on_one_that_it_passes_on() {
    let rules = r#"{"layers": [["top"], ["left", "right"], ["low"]]}"#;
    let child_uses_parent = ("left/a.rs", "use super::All;");
    check(rules, &[child_uses_parent], None);
    check(rules, &[child_uses_parent, ("left/mod.rs", "fn f(_: A) {}")], Some("cycle: left -> left::a -> left"));
}

#[test]
fn without_layers_only_the_top_modules_must_have_no_cycle() {
    check("{}", &[("left/b.rs", "use super::A;")], None);
    check("{}", &[("low.rs", "use crate::Top;")], Some("cycle: left -> right -> low -> top -> left"));
}

#[test]
fn a_known_cycle_may_not_grow_and_is_struck_out_when_it_ends() {
    let rules = r#"{"known-in-cycles": ["left", "right"]}"#;
    let known = ("right.rs", "use crate::left::A;");
    check(rules, &[known], None);
    check(rules, &[known, ("low.rs", "use crate::left::A;")], Some("cycle: low -> left -> right -> low"));
    check(rules, &[], Some("left is in no cycle"));
}

#[test]
fn a_guarded_item_is_named_only_by_those_listed() {
    for line in ["use super::All;", "use crate::All as Everything;", "use super::*; fn f(_: &All) {}"] {
        check(LAYERS, &[("left/a.rs", line)], Some("left::a may not name left::All"));
    }
}

#[test]
fn the_rules_must_match_the_crate() {
    check(LAYERS, &[("lib.rs", "mod new {}")], Some("new is in 0 of the layers"));
    check(&LAYERS.replace(r#"["low"]"#, r#"["low", "top"]"#), &[], Some("top is in 2 of the layers"));
    check(&LAYERS.replace(r#"["low"]"#, r#"["low", "gone"]"#), &[], Some("gone, which is no module"));
    check(&LAYERS.replace("left::All", "left::Gone"), &[], Some("left::Gone, which is not defined"));
    assert!(faults(r#"{"layer": []}"#, &[]).is_err());
}

#[test]
fn a_module_that_cannot_be_read_is_an_error() {
    for line in ["mod missing;", "fn (", "#[path = \"low.rs\"] mod top;"] {
        assert!(faults("{}", &[("lib.rs", line)]).is_err(), "{line}");
    }
}
