//! The rules for a crate's imports, and the faults against them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::Deserialize;

use crate::modules::{ModuleName, Modules};
use crate::resolve::{Import, imports};

/// `[package.metadata.imports]` of a `Cargo.toml`. Without it, a crate's top-level modules must form no cycle.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rules {
    /// Every top-level module, by layer, from the top. None imports from a layer above its own. In a crate with layers
    /// no folder has a cycle either, and the code in a folder's own file counts as one of its modules.
    pub layers: Vec<Vec<String>>,
    /// The modules that are known to be in a cycle. No other may join them, and one that has left must be struck out.
    pub known_in_cycles: BTreeSet<String>,
    /// For an item such as `broker::Broker`, the only other modules that may name it.
    pub named_only_by: BTreeMap<String, BTreeSet<String>>,
}

/// For each module, those beside it that it imports from, each with one place where it does.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], &'a str>>;

impl Rules {
    /// Each fault in the library and the programs of one package, with its places and the way out.
    pub fn check(&self, crates: &[Modules]) -> Vec<String> {
        let mut faults = Vec::new();
        let mut unconfirmed = self.known_in_cycles.clone();
        for modules in crates {
            let imports = imports(modules);
            faults.extend(self.misplaced(modules));
            faults.extend(self.upward(&imports));
            faults.extend(self.misnamed(modules, &imports));
            faults.extend(self.cycles(&imports, &mut unconfirmed));
        }
        let freed = |module| format!("{module} is in no cycle. Take it out of known-in-cycles in Cargo.toml.");
        faults.extend(unconfirmed.iter().map(freed));
        faults
    }

    fn layer_of(&self, module: &ModuleName) -> Option<usize> {
        self.layers.iter().position(|layer| module.first().is_some_and(|top| layer.contains(top)))
    }

    /// The layers must list the crate as it is, or a new module would escape them.
    fn misplaced(&self, modules: &Modules) -> Vec<String> {
        let actual = BTreeSet::from_iter(modules.0.keys().filter_map(|module| module.first()));
        let listed = Vec::from_iter(self.layers.iter().flatten());
        let mut faults = Vec::new();
        for module in actual.iter().filter(|_| !listed.is_empty()) {
            let count = listed.iter().filter(|it| *it == module).count();
            if count != 1 {
                faults.push(format!("{module} is in {count} of the layers in Cargo.toml. Put it in one."));
            }
        }
        let gone = listed.into_iter().filter(|module| !actual.contains(module));
        faults.extend(gone.map(|module| format!("The layers in Cargo.toml have {module}, which is no module.")));
        faults
    }

    fn upward(&self, imports: &[Import]) -> Vec<String> {
        let mut faults = BTreeMap::new();
        for Import { from, to, place, .. } in imports {
            let Some(own) = self.layer_of(from) else { continue };
            // What the crate's root defines lies above every layer.
            if to.is_empty() || self.layer_of(to).is_some_and(|layer| layer < own) {
                faults.entry((from, to)).or_insert_with(|| {
                    format!(
                        "{} imports from {}, which lies above it. Pass in what it needs, or move that down.\n  {place}",
                        show(from),
                        show(to)
                    )
                });
            }
        }
        faults.into_values().collect()
    }

    fn misnamed(&self, modules: &Modules, imports: &[Import]) -> Vec<String> {
        let path = |module: &ModuleName, item: &str| format!("{}::{item}", show(module));
        let mut faults = Vec::new();
        for (guarded, allowed) in &self.named_only_by {
            if !modules.0.iter().any(|(name, module)| module.defined.iter().any(|item| path(name, item) == *guarded)) {
                faults.push(format!("named-only-by in Cargo.toml has {guarded}, which is not defined there."));
            }
            let mut namers = BTreeMap::new();
            for import in
                imports.iter().filter(|it| it.item.as_ref().is_some_and(|item| path(&it.to, item) == *guarded))
            {
                namers.entry(show(&import.from)).or_insert(&import.place);
            }
            for (namer, place) in namers.into_iter().filter(|(namer, _)| !allowed.contains(namer)) {
                faults.push(format!("{namer} may not name {guarded}. Take the parts of it that are used.\n  {place}"));
            }
        }
        faults
    }

    /// Takes the known ones that it finds out of `unconfirmed`.
    fn cycles(&self, imports: &[Import], unconfirmed: &mut BTreeSet<String>) -> Vec<String> {
        let mut folders = BTreeMap::<&[String], Graph>::new();
        for Import { from, to, place, .. } in imports {
            // Inside the folder that holds both, each is the folder's own code or is part of one of its children.
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let importer = &from[..from.len().min(shared + 1)];
            let imported = &to[..to.len().min(shared + 1)];
            let is_between_top_modules = shared == 0 && !importer.is_empty() && !imported.is_empty();
            if is_between_top_modules || !self.layers.is_empty() {
                let graph = folders.entry(&from[..shared]).or_default();
                graph.entry(importer).or_default().entry(imported).or_insert(place);
            }
        }
        let mut faults = Vec::new();
        for graph in folders.values() {
            let mut reported = BTreeSet::new();
            for start in graph.keys() {
                let Some(cycle) = shortest_cycle(graph, start) else { continue };
                if unconfirmed.remove(&show(start)) || reported.contains(start) {
                    continue;
                }
                reported.extend(cycle.iter().copied());
                let names = Vec::from_iter(cycle.iter().map(|module| show(module)));
                let places = Vec::from_iter(cycle.windows(2).map(|step| graph[step[0]][step[1]]));
                faults.push(format!(
                    "Imports run in a cycle: {}. Move what these share to a module below them.\n  {}",
                    names.join(" -> "),
                    places.join("\n  ")
                ));
            }
        }
        faults
    }
}

/// It begins and ends with `start`.
fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a [String]) -> Option<Vec<&'a [String]>> {
    let mut seen = BTreeSet::new();
    let mut ways = VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        for &next in graph.get(way.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [way.as_slice(), &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                ways.push_back(longer);
            }
        }
    }
    None
}

fn show(module: &[String]) -> String {
    if module.is_empty() { "crate".to_owned() } else { module.join("::") }
}
