//! The value that a setting has: the file, under the cluster's defaults, under the broker's own, under a topic's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use kraftd_wire::ApiError;

use crate::describe::Source;
use crate::error::ConfigError;
use crate::form::names_for;
use crate::provided::{Provided, ProvidedValues, Resolution, Resolver};
use crate::setting::{Setting, Type, Update};
use crate::table::{Broker, Group, Key, PerListener, PerMechanism, Scope, Topic};
use crate::value::Value;

/// Values by name. Those of known settings are valid.
pub(crate) type Layer = Arc<BTreeMap<String, String>>;

/// Stands for a dynamic text whose reference cannot be resolved. It is no JAAS entry, store or password. The reference
/// itself could become a password that anyone can guess, and the file's value could bring back users who were removed.
const UNRESOLVED: &str = "(a reference that cannot be resolved)";

/// A node's settings. The default is Kafka's, and a clone is cheap.
#[derive(Clone, Default, PartialEq)]
pub struct BrokerConfig {
    pub(crate) file: Layer,
    pub(crate) cluster: Layer,
    pub(crate) this_broker: Layer,
    /// What a JAAS file gives, as `sasl.jaas.config` of each mechanism. It is not described.
    pub(crate) login_file: Layer,
    pub(crate) resolver: Resolver,
    /// The dynamic values that come from config providers.
    provided: Option<Arc<Resolution>>,
    /// See [`Self::without_dynamic`].
    lacks_dynamic: bool,
}

/// A topic's or a group's settings: its own, and the broker's where it has none.
#[derive(Debug)]
pub struct Overridden<S> {
    pub(crate) scope: Scope,
    pub(crate) broker: BrokerConfig,
    pub(crate) own: Layer,
    keys: PhantomData<S>,
}

/// A topic's settings.
pub type TopicConfig = Overridden<Topic>;
/// A consumer group's settings.
pub type GroupConfig = Overridden<Group>;

impl BrokerConfig {
    /// The settings of a file with these lines.
    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, ConfigError> {
        let config = Self::unchecked(pairs);
        crate::file::check_all(config.file.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
        Ok(config)
    }

    pub(crate) fn unchecked<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        Self { file: layer(pairs.into_iter()), ..Self::default() }
    }

    /// The same file under the dynamic settings of the metadata log. As in Kafka, those that do not apply or do not
    /// parse are passed over: a node must be able to follow whatever a controller has accepted.
    #[must_use]
    pub fn with_dynamic<'a>(
        &self,
        cluster: impl IntoIterator<Item = (&'a str, &'a str)>,
        this_broker: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let cluster = Vec::from_iter(cluster);
        let this_broker = Vec::from_iter(this_broker);
        let provided = self.resolver.resolve(&self.file, [&cluster, &this_broker]);
        let either = [Update::ClusterWide, Update::PerBroker];
        Self {
            cluster: dynamic_layer(&cluster, provided.as_ref().map(|it| &it.cluster), &[Update::ClusterWide]),
            this_broker: dynamic_layer(&this_broker, provided.as_ref().map(|it| &it.this_broker), &either),
            provided,
            lacks_dynamic: false,
            ..self.clone()
        }
    }

    /// The file, for a running node. Reading a setting that can change from it would make every change of that setting
    /// a silent failure, so in a debug build that panics.
    #[must_use]
    pub fn without_dynamic(&self) -> Self {
        Self { lacks_dynamic: true, ..self.with_dynamic([], []) }
    }

    pub fn get<T: Value>(&self, key: Key<T, Broker>) -> T {
        read(self.text(key.setting))
    }

    /// Whether the value comes from anywhere but Kafka's default.
    pub fn is_set<T>(&self, key: Key<T, Broker>) -> bool {
        self.explicit(key.name()).is_some()
    }

    /// The value, unless it is only Kafka's default.
    pub fn chosen<T: Value>(&self, key: Key<T, Broker>) -> Option<T> {
        self.explicit(key.name()).map(|text| read(Some(text)))
    }

    /// The value of `listener.name.LISTENER.KEY`, or else of `KEY`.
    pub fn for_listener<T: Value>(&self, listener: &str, key: Key<T, PerListener>) -> T {
        read(self.strongest(key.setting, listener, None))
    }

    /// The value of `listener.name.LISTENER.MECHANISM.KEY`, or else as [`Self::for_listener`].
    pub fn for_mechanism<T: Value>(&self, listener: &str, mechanism: &str, key: Key<T, PerMechanism>) -> T {
        read(self.strongest(key.setting, listener, Some(mechanism)))
    }

    /// The value of `listener.name.LISTENER.KEY` alone.
    pub fn only_for_listener<T: Value>(&self, listener: &str, key: Key<T, PerListener>) -> Option<T> {
        T::read(Some(self.explicit(&names_for(key.setting, listener, None).next()?)?))
    }

    pub(crate) fn strongest(&self, setting: &Setting, listener: &str, mechanism: Option<&str>) -> Option<&str> {
        names_for(setting, listener, mechanism).find_map(|name| self.explicit(&name)).or(setting.default)
    }

    /// The settings of a topic with these values of its own.
    pub fn topic<'a>(&self, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> TopicConfig {
        Overridden::new(Scope::Topic, self, own)
    }

    /// The settings of a group with these values of its own.
    pub fn group<'a>(&self, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> GroupConfig {
        Overridden::new(Scope::Group, self, own)
    }

    /// The strongest first.
    pub(crate) fn layers(&self) -> [(Source, &Layer); 3] {
        [
            (Source::DynamicBroker, &self.this_broker),
            (Source::DynamicCluster, &self.cluster),
            (Source::File, &self.file),
        ]
    }

    pub(crate) fn explicit(&self, name: &str) -> Option<&str> {
        debug_assert!(
            !self.lacks_dynamic || crate::file::resolve(name).is_none_or(|setting| setting.update == Update::ReadOnly),
            "{name} can change while a node runs, so it must be read from the settings of an image"
        );
        let set = self.layers().into_iter().find_map(|(_, layer)| layer.get(name));
        set.or_else(|| self.login_file.get(name)).map(String::as_str)
    }

    /// The dynamic value of `name` from `source`, if it has references.
    pub(crate) fn provided(&self, source: Source, name: &str) -> Option<&Provided> {
        match source {
            Source::DynamicCluster => self.provided.as_ref()?.cluster.get(name),
            Source::DynamicBroker => self.provided.as_ref()?.this_broker.get(name),
            _ => None,
        }
    }

    /// What may be shown of the value that `source` gives `name`. Whoever may change dynamic settings must not get to read
    /// the node's variables and files through them, so those are shown as they were written.
    pub(crate) fn shown<'a>(&'a self, source: Source, name: &str, value: &'a str) -> &'a str {
        self.provided(source, name).map_or(value, |it| &it.written)
    }

    /// The value of `name` as it was written, if the one that counts is dynamic and has references.
    pub(crate) fn reference(&self, name: &str) -> Option<String> {
        let (source, _) = self.layers().into_iter().find(|(_, layer)| layer.contains_key(name))?;
        self.provided(source, name).map(|it| it.written.clone())
    }

    /// `error`, unless its words could repeat what a provider has given to a dynamic setting. None repeats a password.
    pub fn conceal(&self, error: ApiError) -> ApiError {
        let mut names = self.provided.iter().flat_map(|it| it.cluster.keys().chain(it.this_broker.keys()));
        match names.find(|name| crate::file::resolve(name).is_some_and(|it| it.kind != Type::Password)) {
            Some(name) => error.code.with(format!(
                "The node could not work with this change. The cause could show what a config provider gives for \
                 {name}, so to see it, try the change with that value written out."
            )),
            None => error,
        }
    }

    pub(crate) fn text(&self, setting: &Setting) -> Option<&str> {
        self.explicit(setting.name).or(setting.default)
    }

    /// What this broker gives a topic or a group that has no value of its own.
    fn inherited(&self, setting: &Setting) -> Option<Cow<'_, str>> {
        let (name, value) = setting.inherits.iter().find_map(|name| Some((name, self.explicit(name)?)))?;
        let unit_ms: i64 = match name.rsplit('.').next() {
            Some("hours") => 3_600_000,
            Some("minutes") => 60_000,
            _ if *name == crate::broker::LOG_RETENTION_MS.name() => 1,
            _ => return Some(value.into()),
        };
        // Any negative retention means "for ever".
        Some(i64::read(Some(value))?.saturating_mul(unit_ms).max(-1).to_string().into())
    }
}

/// Names only, since values may be passwords.
impl std::fmt::Debug for BrokerConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.layers().map(|(source, layer)| (source, layer.keys()))).finish()
    }
}

impl<S> Overridden<S> {
    fn new<'a>(scope: Scope, broker: &BrokerConfig, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let is_valid = |(name, value): &(&str, &str)| scope.find(name).is_some_and(|it| it.validate(value).is_ok());
        Self { scope, broker: broker.clone(), own: layer(own.into_iter().filter(is_valid)), keys: PhantomData }
    }

    pub fn get<T: Value>(&self, key: Key<T, S>) -> T {
        read(self.text(key.setting).as_deref())
    }

    pub(crate) fn text(&self, setting: &Setting) -> Option<Cow<'_, str>> {
        let own = self.own.get(setting.name).map(Cow::from);
        own.or_else(|| self.broker.inherited(setting)).or(setting.default.map(Cow::from))
    }
}

impl<S> Clone for Overridden<S> {
    fn clone(&self) -> Self {
        Self { broker: self.broker.clone(), own: self.own.clone(), ..*self }
    }
}

impl<S> PartialEq for Overridden<S> {
    fn eq(&self, other: &Self) -> bool {
        (&self.broker, &self.own) == (&other.broker, &other.own)
    }
}

fn layer<K: AsRef<str>, V: AsRef<str>>(pairs: impl Iterator<Item = (K, V)>) -> Layer {
    Arc::new(pairs.map(|(name, value)| (name.as_ref().to_owned(), value.as_ref().to_owned())).collect())
}

fn dynamic_layer(pairs: &[(&str, &str)], provided: Option<&ProvidedValues>, modes: &[Update]) -> Layer {
    let resolved = pairs.iter().map(|&(name, value)| {
        (name, provided.and_then(|it| it.get(name)).map_or(value, |it| it.outcome.as_deref().unwrap_or(UNRESOLVED)))
    });
    layer(resolved.filter(|(name, value)| {
        let setting = crate::file::resolve(name);
        setting.is_none_or(|setting| modes.contains(&setting.update) && setting.validate(value).is_ok())
    }))
}

fn read<T: Value>(text: Option<&str>) -> T {
    T::read(text).expect("layers hold only valid values, and a key's type is its setting's")
}
