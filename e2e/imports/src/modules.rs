//! Reads a crate's source into its modules: the names that each defines, and the paths that it writes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, ItemMod, ItemUse, UseTree, Visibility};

/// The path of a module from the crate's root, which has the empty one.
pub type ModuleName = Vec<String>;

/// Gives the text of a file.
pub type Read<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// All modules of one crate, but for its tests.
pub struct Modules(pub BTreeMap<ModuleName, Module>);

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Its items, but for modules and imports.
    pub defined: BTreeSet<String>,
    pub paths: Vec<WrittenPath>,
}

pub struct WrittenPath {
    pub segments: Vec<String>,
    pub line: usize,
    pub kind: PathKind,
}

pub enum PathKind {
    InCode,
    /// `name` is what it is called in the module, and `None` for a glob.
    Use {
        name: Option<String>,
        is_reexport: bool,
    },
}

impl Modules {
    pub fn read(root: &Path, read: Read) -> Result<Self> {
        let mut modules = Self(BTreeMap::new());
        let items = parse(root, &read(root).with_context(|| format!("{} cannot be read", root.display()))?)?;
        modules.add(Vec::new(), root, root.parent().unwrap_or(root), &items, read)?;
        Ok(modules)
    }

    /// `folder` holds the files of the module's children.
    fn add(&mut self, name: ModuleName, file: &Path, folder: &Path, items: &[Item], read: Read) -> Result<()> {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(child) if is_for_tests(&child.attrs) => {}
                Item::Mod(child) => self.add_child(&name, file, folder, child, read)?,
                item => {
                    module.defined.extend(name_of(item).map(Ident::to_string));
                    module.visit_item(item);
                }
            }
        }
        self.0.insert(name, module);
        Ok(())
    }

    fn add_child(&mut self, parent: &[String], file: &Path, folder: &Path, child: &ItemMod, read: Read) -> Result<()> {
        let name = [parent, &[child.ident.to_string()]].concat();
        let folder = folder.join(child.ident.to_string());
        if let Some((_, items)) = &child.content {
            return self.add(name, file, &folder, items, read);
        }
        let is_elsewhere = child.attrs.iter().any(|attribute| attribute.path().is_ident("path"));
        ensure!(!is_elsewhere, "{}: #[path] is not followed. Put {} in its usual file.", file.display(), child.ident);
        let candidates = [folder.with_extension("rs"), folder.join("mod.rs")];
        let found = candidates.iter().find_map(|candidate| Some((candidate, read(candidate).ok()?)));
        let (file, text) = found.with_context(|| format!("None of {candidates:?} can be read"))?;
        self.add(name, file, &folder, &parse(file, &text)?, read)
    }
}

fn parse(file: &Path, text: &str) -> Result<Vec<Item>> {
    let parsed = syn::parse_file(text);
    Ok(parsed.map_err(|error| anyhow!("{}:{}: {error}", file.display(), error.span().start().line))?.items)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("cfg") && it.parse_args::<Ident>().is_ok_and(|it| it == "test"))
}

fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let with =
            |ident: &Ident| if ident == "self" { prefix.to_vec() } else { [prefix, &[ident.to_string()]].concat() };
        let (segments, name, span) = match tree {
            UseTree::Path(path) => {
                return self.add_use(&[prefix, &[path.ident.to_string()]].concat(), &path.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix, tree, is_reexport));
            }
            UseTree::Name(leaf) => (with(&leaf.ident), with(&leaf.ident).pop(), leaf.ident.span()),
            UseTree::Rename(leaf) => (with(&leaf.ident), Some(leaf.rename.to_string()), leaf.ident.span()),
            UseTree::Glob(glob) => (prefix.to_vec(), None, glob.star_token.span),
        };
        self.paths.push(WrittenPath { segments, line: span.start().line, kind: PathKind::Use { name, is_reexport } });
    }

    /// A macro's input has no grammar, so every run of names with `::` between them is taken for a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let mut colons = 0;
        let mut open: Option<WrittenPath> = None;
        for token in tokens {
            match (token, &mut open) {
                (TokenTree::Punct(punct), _) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                (TokenTree::Ident(ident), Some(path)) if colons == 2 => path.segments.push(ident.to_string()),
                (TokenTree::Ident(ident), _) => {
                    let line = ident.span().start().line;
                    let begun = WrittenPath { segments: vec![ident.to_string()], line, kind: PathKind::InCode };
                    self.paths.extend(open.replace(begun));
                }
                (other, _) => {
                    self.paths.extend(open.take());
                    if let TokenTree::Group(group) = other {
                        self.add_paths_in(group.stream());
                    }
                }
            }
            colons = 0;
        }
        self.paths.extend(open);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        if item.leading_colon.is_none() && !is_for_tests(&item.attrs) {
            self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (path.leading_colon, path.segments.first()) {
            let segments = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
            self.paths.push(WrittenPath { segments, line: first.ident.span().start().line, kind: PathKind::InCode });
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in(call.tokens.clone());
    }

    /// `pub(super)` says who may import an item, and imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
