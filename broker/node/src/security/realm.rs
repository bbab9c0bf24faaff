//! Who can log in to a node, and as whom it logs in to others, as of one image and the settings in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_auth::scram::{Credential, Mechanism};
use kraftd_auth::{Jaas, plain};
use kraftd_config::{BrokerConfig, NodeConfig, broker as key};
use kraftd_metadata::Image;

use super::login::{Login, jaas};
use crate::shared::{Fatal, Shared};

pub(super) struct Realm {
    image: Image,
    settings: BrokerConfig,
    /// Whether the image is known to be no older than this process.
    pub is_informed: bool,
    /// By name, those that the node serves or calls with SASL.
    listeners: BTreeMap<String, Arc<SaslListener>>,
    controller_listener: String,
}

/// One listener's SASL settings.
pub(super) struct SaslListener {
    /// Empty if this node only calls others there.
    pub mechanisms: Vec<String>,
    /// For each of those, how long a session lasts. 0 is for ever.
    lifetimes_ms: Vec<i64>,
    pub plain_users: Option<Jaas>,
    pub login: Option<Arc<Login>>,
}

/// What a SCRAM login is checked against.
#[derive(Clone, PartialEq)]
pub(super) enum Secret {
    Stored(Credential),
    /// The password with which this node logs in to the other controllers.
    Own(Credential),
}

impl Secret {
    pub fn credential(&self) -> &Credential {
        let (Self::Stored(credential) | Self::Own(credential)) = self;
        credential
    }
}

impl Realm {
    pub fn from_file(config: &NodeConfig) -> Result<Self, Fatal> {
        let settings = config.settings.with_dynamic([], []);
        let listener = |name: &str| Ok((name.to_owned(), Arc::new(SaslListener::new(config, &settings, name)?)));
        Ok(Self {
            listeners: sasl_listeners(config).map(listener).collect::<Result<_, Fatal>>()?,
            image: Image::default(),
            settings,
            is_informed: false,
            controller_listener: config.controller_listener_name.clone(),
        })
    }

    /// The realm of the node's newest metadata. It is the same one for as long as nothing in it has changed.
    pub fn current(shared: &Shared) -> Arc<Self> {
        let mut known = shared.security.realm.lock();
        if known.listeners.is_empty() {
            return known.clone();
        }
        let is_informed = shared.is_informed();
        let image = shared.newest_image();
        let settings = shared.settings(&image);
        let has_same_settings = settings == known.settings;
        if has_same_settings && is_informed == known.is_informed && image.shares_scram_credentials_with(&known.image) {
            return known.clone();
        }
        let mut listeners = known.listeners.clone();
        for (name, listener) in listeners.iter_mut().filter(|_| !has_same_settings) {
            match SaslListener::new(&shared.config, &settings, name) {
                Ok(changed) => *listener = Arc::new(changed),
                Err(error) => tracing::warn!(listener = name, "Keeping the SASL settings in use: {error}"),
            }
        }
        let controller_listener = known.controller_listener.clone();
        *known = Arc::new(Self { image, settings, is_informed, listeners, controller_listener });
        known.clone()
    }

    pub fn listener(&self, name: &str) -> Option<&SaslListener> {
        self.listeners.get(name).map(Arc::as_ref)
    }

    /// Credentials live in the metadata log, which the quorum cannot write before its members have let each other in.
    /// So where the metadata has none for this node's own user, the controller listener takes this node's password.
    pub fn secret(&self, listener: &str, user: &str, mechanism: Mechanism) -> Option<Secret> {
        if let Some(stored) = self.image.scram_credential(user, mechanism as i8) {
            return Some(Secret::Stored(Credential {
                salt: stored.salt.to_vec(),
                stored_key: stored.stored_key.to_vec(),
                server_key: stored.server_key.to_vec(),
                iterations: stored.iterations,
            }));
        }
        let own = self.listener(listener).filter(|_| listener == self.controller_listener)?.login.as_ref()?;
        own.credential(user, mechanism).map(Secret::Own)
    }
}

impl SaslListener {
    fn new(config: &NodeConfig, settings: &BrokerConfig, name: &str) -> Result<Self, Fatal> {
        let is_served = config.broker_listeners.iter().chain(&config.controller_listeners).any(|it| it.name == name);
        let mechanisms = if is_served { settings.for_listener(name, key::SASL_ENABLED_MECHANISMS) } else { Vec::new() };
        let has_plain = mechanisms.iter().any(|mechanism| mechanism == plain::NAME);
        let lifetime_ms = |it: &String| settings.for_mechanism(name, it, key::CONNECTIONS_MAX_REAUTH_MS).max(0);
        Ok(Self {
            lifetimes_ms: mechanisms.iter().map(lifetime_ms).collect(),
            plain_users: has_plain.then(|| jaas(settings, name, plain::NAME)).transpose()?,
            login: Login::new(config, settings, name)?.map(Arc::new),
            mechanisms,
        })
    }

    /// How long a session by `mechanism` lasts, in milliseconds. `None` if the listener does not offer it.
    pub fn lifetime_ms(&self, mechanism: &str) -> Option<i64> {
        self.mechanisms.iter().zip(&self.lifetimes_ms).find(|(offered, _)| *offered == mechanism).map(|(_, ms)| *ms)
    }
}

/// With what this node logs in to others on `listener`, if that has SASL.
pub(crate) fn login_for(shared: &Shared, listener: &str) -> Option<Arc<Login>> {
    Realm::current(shared).listener(listener)?.login.clone()
}

/// Whether every listener whose SASL settings can be used `before` a change has such `after` it.
pub(crate) fn check_sasl_change(config: &NodeConfig, before: &BrokerConfig, after: &BrokerConfig) -> Result<(), Fatal> {
    sasl_listeners(config).try_for_each(|name| match SaslListener::new(config, after, name) {
        Err(error) if SaslListener::new(config, before, name).is_ok() => Err(error),
        _ => Ok(()),
    })
}

fn sasl_listeners(config: &NodeConfig) -> impl Iterator<Item = &str> {
    let served = config.broker_listeners.iter().chain(&config.controller_listeners).map(|it| it.name.as_str());
    let only_called = (!config.roles.is_controller()).then_some(config.controller_listener_name.as_str());
    served.chain(only_called).filter(|name| config.protocol(name).has_sasl())
}
