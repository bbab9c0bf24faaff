//! Imports run one way: a module names only those that come before it here.

use std::fs;
use std::path::{Path, PathBuf};

const ORDER: &[&str] = &[
    // What every stage shares.
    "api_server",
    "gateway_api",
    "volume",
    "names",
    "paths",
    "settings",
    "quantity",
    "note",
    "patch",
    "revision",
    "site",
    "memory",
    "metrics",
    // The stages of a reconcile.
    "observe",
    "model",
    "plan",
    "certificates",
    "apply",
    "context",
    "report",
    // What the program's commands run.
    "reconcile",
    "preview",
    "resources",
    "election",
    "agent",
    "reference",
    "main",
    "layers",
];

/// Those of the product. A test may use any layer.
fn sources(path: &Path) -> Vec<PathBuf> {
    match path.file_stem() {
        Some(stem) if stem == "tests" => Vec::new(),
        _ if path.is_dir() => fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        _ => vec![path.to_owned()],
    }
}

/// The top-level modules that code names by a path from the crate's root.
fn named(source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = String::from_iter(product.lines().filter(|line| !line.trim_start().starts_with("//")));
    let first_word = |path: &str| path.trim().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect();
    let modules = |path: &str| match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(path)],
    };
    code.split("crate::").skip(1).flat_map(modules).filter(|word: &String| ORDER.contains(&word.as_str())).collect()
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::{plan, apply::Writer};\n/// [`crate::report`]\nfn f() { crate::observe::g() }";
    assert_eq!(named(source), ["plan", "apply", "observe"]);
}

#[test]
fn no_import_runs_upward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank =
        |module: &str| ORDER.iter().position(|it| *it == module).unwrap_or_else(|| panic!("place {module} in ORDER"));
    let mut upward = Vec::new();
    for path in sources(&root) {
        let file = path.strip_prefix(&root).unwrap();
        let own = rank(file.with_extension("").iter().next().unwrap().to_str().unwrap());
        let above = named(&fs::read_to_string(&path).unwrap()).into_iter().filter(|module| rank(module) > own);
        upward.extend(above.map(|module| format!("{} imports {module}", file.display())));
    }
    assert_eq!(upward, [""; 0]);
}
