//! Settings as DescribeConfigs reports them: each with its value, where that comes from, and what it overrides.

use std::collections::BTreeSet;

use crate::layers::{BrokerConfig, Overridden};
use crate::setting::{Setting, Type, Update};
use crate::table::Scope;

/// One setting of a resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// `None` if there is none, or if it is sensitive.
    pub value: Option<String>,
    pub source: Source,
    pub read_only: bool,
    pub sensitive: bool,
    pub kind: Type,
    /// Everything that sets it, the strongest first.
    pub synonyms: Vec<Synonym>,
}

/// One place where a setting is given a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
}

/// Where a value comes from, numbered as in DescribeConfigs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    File = 4,
    Default = 5,
    Logger = 6,
    ClientMetrics = 7,
    Group = 8,
}

impl Source {
    pub fn id(self) -> i8 {
        self as i8
    }
}

impl Entry {
    pub(crate) fn new(
        name: &str,
        kind: Type,
        value: Option<String>,
        read_only: bool,
        mut synonyms: Vec<Synonym>,
    ) -> Self {
        // A setting that is not known may be a plug-in's password.
        let sensitive = matches!(kind, Type::Password | Type::Unknown);
        if sensitive {
            synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        let source = synonyms.first().map_or(Source::Default, |synonym| synonym.source);
        Self {
            name: name.to_owned(),
            value: value.filter(|_| !sensitive),
            source,
            read_only,
            sensitive,
            kind,
            synonyms,
        }
    }
}

impl BrokerConfig {
    /// This broker's settings, by name.
    pub fn describe(&self) -> Vec<Entry> {
        let public = Scope::Broker.settings().filter(|setting| !setting.internal).map(|setting| setting.name);
        let set = self.layers().into_iter().flat_map(|(_, layer)| layer.keys().map(String::as_str));
        let names: BTreeSet<&str> = set.chain(public.map(|name| -> &str { name })).collect();
        let describe = |name| {
            let value = match Scope::Broker.find(name) {
                Some(setting) => self.text(setting).map(|text| setting.canonical(text)),
                None => self.explicit(name).map(str::to_owned),
            };
            broker_entry(name, self.reference(name).or(value), self.synonyms(name))
        };
        names.into_iter().map(describe).collect()
    }

    /// The defaults that were set for all brokers while the cluster ran, by name.
    pub fn describe_cluster(&self) -> Vec<Entry> {
        let describe = |(name, value): (&String, &String)| {
            let mut synonyms = self.synonyms(name);
            synonyms.retain(|synonym| synonym.source == Source::DynamicCluster);
            broker_entry(name, Some(self.shown(Source::DynamicCluster, name, value).to_owned()), synonyms)
        };
        self.cluster.iter().map(describe).collect()
    }

    /// Kafka lists a broker setting's values from the first one that has this very name.
    fn synonyms(&self, name: &str) -> Vec<Synonym> {
        let family = Scope::Topic.settings().map(|setting| setting.inherits).find(|family| family.contains(&name));
        let names = match (family, crate::file::resolve(name)) {
            (Some(family), _) => family.to_vec(),
            (None, Some(base)) if base.name != name => vec![name, base.name],
            _ => vec![name],
        };
        let set = self.layers().into_iter().flat_map(|(source, layer)| {
            names.iter().filter_map(move |name| Some((*name, self.shown(source, name, layer.get(*name)?), source)))
        });
        let default = |name| Scope::Broker.find(name).and_then(|setting| setting.default);
        let defaults = names.iter().filter_map(|name| Some((*name, default(name)?, Source::Default)));
        set.chain(defaults)
            .skip_while(|(other, ..)| *other != name)
            .map(|(name, value, source)| Synonym { name: name.to_owned(), value: Some(value.to_owned()), source })
            .collect()
    }
}

fn broker_entry(name: &str, value: Option<String>, synonyms: Vec<Synonym>) -> Entry {
    // Kafka does not know a plug-in's settings, and so shows none of their values.
    let known = crate::file::resolve(name).filter(|_| !crate::plug_in::owns(name));
    let kind = known.map_or(Type::Unknown, |setting| setting.kind);
    let read_only = Scope::Broker.find(name).is_none_or(|setting| setting.update == Update::ReadOnly);
    Entry::new(name, kind, value, read_only, synonyms)
}

impl<S> Overridden<S> {
    /// The topic's or the group's settings, by name.
    pub fn describe(&self) -> Vec<Entry> {
        let shown = self.scope.settings().filter(|setting| !setting.internal || self.own.contains_key(setting.name));
        let mut entries: Vec<Entry> = shown.map(|setting| self.entry(setting)).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    }

    fn entry(&self, setting: &Setting) -> Entry {
        let inherited = setting.inherits.first().filter(|_| !self.own.contains_key(setting.name));
        let reference = inherited.and_then(|name| self.broker.reference(name));
        let value = reference.or_else(|| self.text(setting).map(|text| setting.canonical(&text)));
        let mut synonyms = setting.inherits.first().map(|name| self.broker.synonyms(name)).unwrap_or_default();
        if self.own.contains_key(setting.name) {
            let source = if self.scope == Scope::Topic { Source::Topic } else { Source::Group };
            synonyms.insert(0, Synonym { name: setting.name.to_owned(), value: value.clone(), source });
        }
        Entry::new(setting.name, setting.kind, value, false, synonyms)
    }
}
