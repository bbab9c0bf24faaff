//! Directories and files in memory, and the paths and patterns that name them.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, ensure};
use kraftd_client::admin::printable;
use regex::Regex;

/// The names from the root down.
pub type Path = Vec<String>;

/// A clone shares all that is below it, so one topic can be in several places.
#[derive(Clone)]
pub enum Node {
    File(Rc<str>),
    Directory(Rc<BTreeMap<String, Node>>),
}

pub fn shown(path: &[String]) -> String {
    format!("/{}", path.join("/"))
}

impl Node {
    pub fn file(text: impl ToString) -> Self {
        Self::File(text.to_string().into())
    }

    pub fn empty() -> Self {
        Self::Directory(Rc::default())
    }

    /// Puts `node` there, with the directories above it. A slash in a name is written as in a URL.
    pub fn put(&mut self, path: &[&str], node: Self) {
        let Some((first, rest)) = path.split_first() else { return *self = node };
        if let Self::Directory(children) = self {
            let name = printable(&first.replace('/', "%2F"));
            Rc::make_mut(children).entry(name).or_insert_with(Self::empty).put(rest, node);
        }
    }

    /// By name, with numbers in their order.
    pub fn children(&self) -> Vec<(&String, &Self)> {
        let Self::Directory(children) = self else { return Vec::new() };
        let mut children = Vec::from_iter(children.iter());
        children.sort_by_cached_key(|(name, _)| name.parse().unwrap_or(u64::MAX));
        children
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Self> {
        path.iter().try_fold(self, |node, name| match node {
            Self::Directory(children) => children.get(name.as_ref()),
            Self::File(_) => None,
        })
    }

    /// All that `pattern` names, seen from `from`. It may have `*` and `?`.
    pub fn find(&self, from: &Path, pattern: &str) -> Result<Vec<(Path, &Self)>> {
        let mut paths = vec![if pattern.starts_with('/') { Path::new() } else { from.clone() }];
        for part in pattern.split('/').filter(|part| !["", "."].contains(part)) {
            let glob = Regex::new(&format!("^{}$", regex::escape(part).replace(r"\*", ".*").replace(r"\?", ".")))?;
            let step = |path: &Path| match part {
                ".." => vec![path[..path.len().saturating_sub(1)].to_vec()],
                _ => {
                    let names = self.get(path).map(Self::children).into_iter().flatten().map(|(name, _)| name);
                    names
                        .filter(|name| glob.is_match(name))
                        .map(|name| [path, std::slice::from_ref(name)].concat())
                        .collect()
                }
            };
            paths = paths.iter().flat_map(step).collect();
            paths.dedup();
        }
        ensure!(!paths.is_empty(), "{pattern}: no such file or directory");
        Ok(paths.into_iter().filter_map(|path| self.get(&path).map(|node| (path, node))).collect())
    }
}
