//! Replacing the references to config providers: in a file, and in the dynamic settings.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{ConfigError, excerpt};
use crate::file::resolve;
use crate::machine::Machine;
use crate::properties::Properties;
use crate::providers::{Providers, has_reference, is_declaration};
use crate::setting::{Expected, Stance};

/// The parts of a node can be at different images of the metadata for a moment.
const REMEMBERED: usize = 8;

/// A value that has references.
#[derive(PartialEq)]
pub(crate) struct Provided {
    pub written: String,
    /// A value that is valid for its setting, or a sentence on why there is none.
    pub outcome: Result<String, String>,
}

/// Those of some settings, by name.
pub(crate) type ProvidedValues = BTreeMap<String, Provided>;

type Pairs<'a> = [(&'a str, &'a str)];

fn provide(pairs: &Pairs, providers: &Providers, bounds: &Providers, machine: &dyn Machine) -> ProvidedValues {
    let provided = |&(name, written): &(&str, &str)| {
        let outcome = match (providers.resolve(written, bounds, machine)?, resolve(name)) {
            (Err(fault), _) => Err(format!("{} has {fault}.", excerpt(name))),
            (Ok(value), Some(setting)) if setting.validate(&value).is_err() => {
                Err(format!("{name} must be {}, and its config provider gives something else.", Expected(setting)))
            }
            (Ok(value), _) => Ok(value),
        };
        Some((name.to_owned(), Provided { written: written.to_owned(), outcome }))
    };
    pairs.iter().filter(|(name, _)| !is_declaration(name)).filter_map(provided).collect()
}

/// A file's lines with their references replaced. One that matters and cannot be resolved is left out, with an error:
/// Kafka would go on with the reference as the value, which could make it a password.
pub fn resolve_references(file: &Properties, machine: &dyn Machine) -> (Properties, Vec<ConfigError>) {
    let pairs = Vec::from_iter(file.iter());
    let mut provided = provide(&pairs, &Providers::declared(file.iter()), &Providers::default(), machine);
    let mut resolved = Properties::default();
    let mut errors = Vec::new();
    for (name, written) in pairs {
        match provided.remove(name).map(|it| it.outcome) {
            Some(Ok(value)) => resolved.set(name, value),
            Some(Err(fault)) if resolve(name).is_some_and(|it| !matches!(it.stance, Stance::Ignored(_))) => {
                errors.push(ConfigError(fault));
            }
            Some(Err(_)) => {}
            None => resolved.set(name, written),
        }
    }
    (resolved, errors)
}

/// What the references in the dynamic settings stand for.
#[derive(Default, PartialEq)]
pub(crate) struct Resolution {
    pub cluster: ProvidedValues,
    pub this_broker: ProvidedValues,
}

/// Resolves dynamic settings. A node asks for its settings all the time, so it reads files once for each change.
#[derive(Clone, Default)]
pub(crate) struct Resolver(Option<Arc<Remembering>>);

struct Remembering {
    machine: Arc<dyn Machine>,
    /// By the settings for the cluster and for this broker, the last used first.
    known: Mutex<VecDeque<([Properties; 2], Arc<Resolution>)>>,
}

/// It is no part of the settings.
impl PartialEq for Resolver {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Resolver {
    pub fn on(machine: Arc<dyn Machine>) -> Self {
        Self(Some(Arc::new(Remembering { machine, known: Mutex::default() })))
    }

    /// `None` if no value has a reference.
    pub fn resolve(&self, file: &BTreeMap<String, String>, dynamic: [&Pairs; 2]) -> Option<Arc<Resolution>> {
        dynamic.iter().copied().flatten().find(|(_, value)| has_reference(value))?;
        let key = key_of(dynamic);
        let known = self.0.as_ref().and_then(|it| {
            it.known.lock().iter().find(|(known, _)| *known == key).map(|(_, resolution)| resolution.clone())
        });
        let resolution = known.unwrap_or_else(|| Arc::new(self.read(file, dynamic)));
        self.remember(dynamic, resolution.clone());
        Some(resolution)
    }

    /// Asks the providers now.
    pub fn read(&self, file: &BTreeMap<String, String>, [cluster, this_broker]: [&Pairs; 2]) -> Resolution {
        let machine: &dyn Machine = self.0.as_ref().map_or(&Nowhere, |it| &*it.machine);
        let in_file = Vec::from_iter(file.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let bounds = Providers::declared(in_file.iter().copied());
        let providers = Providers::declared([&in_file[..], cluster, this_broker].concat().into_iter());
        Resolution {
            cluster: provide(cluster, &providers, &bounds, machine),
            this_broker: provide(this_broker, &providers, &bounds, machine),
        }
    }

    pub fn remember(&self, dynamic: [&Pairs; 2], resolution: Arc<Resolution>) {
        let Some(remembering) = &self.0 else { return };
        let key = key_of(dynamic);
        let mut known = remembering.known.lock();
        known.retain(|(known, _)| *known != key);
        known.push_front((key, resolution));
        known.truncate(REMEMBERED);
    }
}

fn key_of(dynamic: [&Pairs; 2]) -> [Properties; 2] {
    dynamic.map(|pairs| pairs.iter().copied().collect())
}

/// The machine of settings that belong to none, as in the simulator.
struct Nowhere;

impl Machine for Nowhere {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn real_path(&self, _: &Path) -> io::Result<PathBuf> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}
