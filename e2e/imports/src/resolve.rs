//! Finds the modules on which each written path depends.

use crate::modules::{ModuleName, Modules, PathKind, WrittenPath};

/// Imports can name each other in a ring, as `use a::a` seems to. No real chain of re-exports is this long.
const MAX_DEPTH: usize = 8;

/// One module's dependence on another of its crate.
pub struct Import {
    pub from: ModuleName,
    pub to: ModuleName,
    /// The item of `to`, unless the import is of the module, or only passes through it.
    pub item: Option<String>,
    /// The file, the line and the path, for a person.
    pub place: String,
}

/// What a path stands for.
struct Meaning {
    module: ModuleName,
    item: Option<String>,
    /// The modules whose imports it goes through.
    through: Vec<ModuleName>,
}

impl Meaning {
    fn module(module: ModuleName) -> Self {
        Self { module, item: None, through: Vec::new() }
    }
}

/// How far the search for a name has gone.
#[derive(Clone, Copy)]
struct Search {
    depth: usize,
    follows_globs: bool,
}

impl Search {
    const START: Self = Self { depth: 0, follows_globs: true };

    fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

/// Every import of one module from another.
pub fn imports(modules: &Modules) -> Vec<Import> {
    let mut imports = Vec::new();
    for (from, module) in &modules.0 {
        for path in &module.paths {
            let Some(meaning) = resolve(modules, from, &path.segments, Search::START) else { continue };
            if !is_dependence(from, path, &meaning) {
                continue;
            }
            let place = format!("{}:{}: {}", module.file.display(), path.line, path.segments.join("::"));
            // A module that takes a sibling's item from their parent depends on that sibling alone.
            let through = meaning.through.into_iter().filter(|module| !from.starts_with(module));
            let targets = through.map(|module| (module, None)).chain([(meaning.module, meaning.item)]);
            for (to, item) in targets.filter(|(to, _)| to != from) {
                imports.push(Import { from: from.clone(), to, item, place: place.clone() });
            }
        }
    }
    imports
}

fn is_dependence(from: &ModuleName, path: &WrittenPath, meaning: &Meaning) -> bool {
    match path.kind {
        // A name that stands alone in code and is that of a module is a variable.
        PathKind::InCode => meaning.item.is_some(),
        // To pass on a child's item is not to use it. Where the module's code does, that has a path of its own.
        PathKind::Use { is_reexport, .. } => !(is_reexport && meaning.module.starts_with(from)),
    }
}

/// `None` for what is not of this crate, or is local to a function.
fn resolve(modules: &Modules, scope: &ModuleName, segments: &[String], search: Search) -> Option<Meaning> {
    let mut meaning = Meaning::module(scope.clone());
    for (position, segment) in segments.iter().enumerate() {
        let wants_module = position + 1 < segments.len();
        match segment.as_str() {
            _ if meaning.item.is_some() => break,
            "crate" => meaning.module.clear(),
            "super" => _ = meaning.module.pop(),
            "self" => {}
            name => match look_up(modules, &meaning.module, name, wants_module, search) {
                Some(found) => meaning = Meaning { through: [meaning.through, found.through].concat(), ..found },
                None if position == 0 => return None,
                // A macro defines it, or the module has it from another crate.
                None => meaning.item = Some(name.to_owned()),
            },
        }
    }
    Some(meaning)
}

/// What `name` stands for inside `scope`. A function may have the name of a module, and `wants_module` tells them apart.
fn look_up(modules: &Modules, scope: &ModuleName, name: &str, wants_module: bool, search: Search) -> Option<Meaning> {
    let module = modules.0.get(scope).filter(|_| search.depth < MAX_DEPTH)?;
    let child = [scope.as_slice(), &[name.to_owned()]].concat();
    let child = modules.0.contains_key(&child).then(|| Meaning::module(child));
    if wants_module && child.is_some() {
        return child;
    }
    if module.defined.contains(name) {
        return Some(Meaning { item: Some(name.to_owned()), ..Meaning::module(scope.clone()) });
    }
    let by_name = |path: &WrittenPath| match &path.kind {
        PathKind::Use { name: Some(given), .. } if given == name => {
            resolve(modules, scope, &path.segments, search.deeper())
        }
        _ => None,
    };
    let by_glob = |path: &WrittenPath| match &path.kind {
        PathKind::Use { name: None, .. } if search.follows_globs => {
            // Or the `std` of each `use std::io::*` would be looked for in every other glob.
            let by_name_only = Search { follows_globs: false, ..search };
            let source = resolve(modules, scope, &path.segments, by_name_only).filter(|it| it.item.is_none())?;
            look_up(modules, &source.module, name, wants_module, search.deeper())
        }
        _ => None,
    };
    let through_scope = |mut meaning: Meaning| {
        meaning.through.push(scope.clone());
        meaning
    };
    let imported = module.paths.iter().find_map(by_name).map(through_scope);
    imported.or(child).or_else(|| module.paths.iter().find_map(by_glob).map(through_scope))
}
