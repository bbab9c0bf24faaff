//! Kafka's own config providers (KIP-421, KIP-887, KIP-993): what `${ALIAS:[PATH:]KEY}` in a value stands for.
//!
//! No error here repeats what a provider has read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::error::excerpt;
use crate::machine::{Machine, java_property};
use crate::properties::Properties;
use crate::table::broker::CONFIG_PROVIDERS;
use crate::value::items;

const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// The Java property that lists the classes which settings may name.
const ALLOWED_CLASSES: &str = "org.apache.kafka.automatic.config.providers";
/// A value of a few bytes can name a large file many times.
const MAX_VALUE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Environment,
    /// A key of a properties file.
    File,
    /// A whole file of a directory.
    Directory,
}

impl Kind {
    fn of(class: &str) -> Option<Self> {
        match class.trim().strip_prefix(PACKAGE)? {
            "EnvVarConfigProvider" => Some(Self::Environment),
            "FileConfigProvider" => Some(Self::File),
            "DirectoryConfigProvider" => Some(Self::Directory),
            _ => None,
        }
    }

    /// The name of the parameter that limits it.
    fn allow_list(self) -> &'static str {
        if self == Self::Environment { "allowlist.pattern" } else { "allowed.paths" }
    }
}

/// `${ALIAS:[PATH:]KEY}`.
struct Reference<'a> {
    alias: &'a str,
    path: &'a str,
    key: &'a str,
}

/// The text before the first reference, that reference as written and taken apart, and the text after it.
fn next_reference(value: &str) -> Option<(&str, &str, Reference<'_>, &str)> {
    let mut from = 0;
    loop {
        let start = from + value[from..].find("${")?;
        let end = start + value[start..].find('}')?;
        from = end + 1;
        if let Some((alias, rest)) = value[start + 2..end].split_once(':') {
            let (path, key) = rest.split_once(':').unwrap_or(("", rest));
            return Some((&value[..start], &value[start..from], Reference { alias, path, key }, &value[from..]));
        }
    }
}

/// Whether `value` has something of the form of a reference. It is one only if its alias is declared.
pub fn has_reference(value: &str) -> bool {
    next_reference(value).is_some()
}

/// Whether `name` is `config.providers`, or gives one of them its class or a parameter.
pub(crate) fn is_declaration(name: &str) -> bool {
    name.strip_prefix(CONFIG_PROVIDERS.name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Checks one line of a declaration.
pub(crate) fn check_declaration(name: &str, value: &str) -> Result<(), String> {
    let parameter = name.split_once(".param.").map(|(_, parameter)| parameter);
    match parameter {
        None if name.ends_with(".class") && Kind::of(value).is_none() => Err(format!(
            "{} is set, but kraftd cannot load Java plug-ins. It has EnvVarConfigProvider, FileConfigProvider and \
             DirectoryConfigProvider of {PACKAGE}* built in. Use one of those, or run this node with Apache Kafka.",
            excerpt(name)
        )),
        Some("allowlist.pattern") if whole_match(value).is_err() => {
            Err(format!("{} is not a regular expression, or has a look-around or a back-reference.", excerpt(name)))
        }
        Some("allowed.paths") if !items(value).iter().all(|path| path.starts_with('/')) => {
            Err(format!("{} has a path that is not absolute.", excerpt(name)))
        }
        _ => Ok(()),
    }
}

fn whole_match(pattern: &str) -> Result<Regex, regex::Error> {
    // By itself first, so that a stray parenthesis cannot break out of the group.
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

struct Provider<'a> {
    class: &'a str,
    /// `None` for a Java plug-in.
    kind: Option<Kind>,
    allow_list: Option<&'a str>,
}

impl Provider<'_> {
    /// `target` is a variable's name, or a path without links.
    fn allows(&self, target: &Path, machine: &dyn Machine) -> bool {
        match (self.kind, self.allow_list) {
            (_, None) => true,
            (Some(Kind::Environment), Some(pattern)) => {
                whole_match(pattern).is_ok_and(|pattern| pattern.is_match(&target.to_string_lossy()))
            }
            (_, Some(paths)) => {
                let holds = |path: &&str| machine.real_path(Path::new(path)).is_ok_and(|path| target.starts_with(path));
                paths.is_empty() || items(paths).iter().any(holds)
            }
        }
    }
}

/// The providers that some settings declare, by alias.
#[derive(Default)]
pub(crate) struct Providers<'a>(BTreeMap<&'a str, Provider<'a>>);

impl<'a> Providers<'a> {
    /// Of two pairs with one name the later counts, except that all lists of aliases do.
    pub fn declared(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let prefix = CONFIG_PROVIDERS.name();
        let pairs = Vec::from_iter(pairs.filter(|(name, _)| is_declaration(name)));
        let by_name = BTreeMap::from_iter(pairs.iter().copied());
        let provider = |alias: &'a str| {
            let part = |part: &str| by_name.get(format!("{prefix}.{alias}.{part}").as_str()).copied();
            let class = part("class")?.trim();
            let kind = Kind::of(class);
            let allow_list = kind.and_then(|kind| part(&format!("param.{}", kind.allow_list())));
            Some((alias, Provider { class, kind, allow_list }))
        };
        let lists = pairs.iter().filter(|(name, _)| *name == prefix);
        Self(lists.flat_map(|(_, aliases)| items(aliases)).filter_map(provider).collect())
    }

    /// `value` with each reference replaced, or `None` if it has none. What `bounds` keeps from all its providers of
    /// variables, or of files, is kept from these too.
    pub fn resolve(&self, value: &str, bounds: &Self, machine: &dyn Machine) -> Option<Result<String, String>> {
        let mut resolved = String::new();
        let mut is_provided = false;
        let mut rest = value;
        while let Some((before, written, reference, after)) = next_reference(rest) {
            resolved += before;
            rest = after;
            let Some(provider) = self.0.get(reference.alias) else {
                resolved += written;
                continue;
            };
            is_provided = true;
            match look_up(provider, &reference, bounds, machine) {
                Ok(text) if resolved.len() + text.len() <= MAX_VALUE_BYTES => resolved += &text,
                Ok(_) => return Some(Err("references that give over 4 MiB".to_owned())),
                Err(cause) => return Some(Err(format!("{}, but {cause}", excerpt(written)))),
            }
        }
        is_provided.then(|| Ok(resolved + rest))
    }

    fn allow(&self, kind: Kind, target: &Path, machine: &dyn Machine) -> bool {
        let is_alike = |it: &&Provider| it.kind.is_some_and(|other| other.allow_list() == kind.allow_list());
        let mut alike = self.0.values().filter(is_alike).peekable();
        alike.peek().is_none() || alike.any(|provider| provider.allows(target, machine))
    }
}

fn look_up(
    provider: &Provider,
    reference: &Reference,
    bounds: &Providers,
    machine: &dyn Machine,
) -> Result<String, String> {
    let Reference { path, key, .. } = *reference;
    let kind = provider.kind.ok_or("its provider is a Java plug-in, which kraftd cannot load")?;
    if java_property(machine, ALLOWED_CLASSES).is_some_and(|classes| !items(&classes).contains(&provider.class)) {
        return Err(format!("-D{ALLOWED_CLASSES} does not list its provider's class"));
    }
    let is_allowed = |target: &Path| provider.allows(target, machine) && bounds.allow(kind, target, machine);
    // One answer for both, which tells nothing of the files that are not allowed.
    let allowed_path = || -> Result<PathBuf, String> {
        let real = machine.real_path(Path::new(path)).ok().filter(|real| is_allowed(real));
        real.ok_or_else(|| "that path does not exist, or is outside allowed.paths".to_owned())
    };
    let read = |file: &Path| machine.read(file).map_err(|error| format!("the file cannot be read: {error}"));
    match kind {
        Kind::Environment if !path.is_empty() => Err("a variable has no path".to_owned()),
        Kind::Environment if !is_allowed(Path::new(key)) => {
            Err("allowlist.pattern does not match that name".to_owned())
        }
        Kind::Environment => machine.variable(key).ok_or_else(|| "that variable is not set".to_owned()),
        Kind::File => {
            let properties = Properties::parse(&read(&allowed_path()?)?).or(Err("that is not a properties file"))?;
            properties.get(key).map(str::to_owned).ok_or_else(|| "the file has no such key".to_owned())
        }
        Kind::Directory if key.contains('/') => Err("the key must be the name of a file in the directory".to_owned()),
        Kind::Directory => {
            String::from_utf8(read(&allowed_path()?.join(key))?).map_err(|_| "the file is not UTF-8".to_owned())
        }
    }
}
