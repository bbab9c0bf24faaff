//! Who can log in to a node, and as whom it logs in to others, as of one image and the settings in it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use kraftd_auth::scram::{Credential, Mechanism};
use kraftd_auth::{Jaas, bearer, plain, token};
use kraftd_client::session::Login;
use kraftd_config::{BrokerConfig, NodeConfig, broker as key};
use kraftd_metadata::Image;
use kraftd_protocol::DelegationTokenRecord;
use kraftd_wire::Endpoint;
use parking_lot::Mutex;

use super::login::{OwnLogin, jaas};
use crate::shared::{Fatal, Shared};

pub(super) struct Realm {
    image: Image,
    settings: BrokerConfig,
    /// Whether the image is known to be no older than this process.
    pub is_informed: bool,
    /// By name, those that the node serves or calls with SASL.
    listeners: BTreeMap<String, Arc<SaslListener>>,
    controller_listener: String,
    /// The login that the node's file gives for that listener.
    file_login: Option<Arc<OwnLogin>>,
    /// See [`Realm::presumed`]. It is derived once, so that strangers cannot make the node do that work.
    presumed: OnceLock<Credential>,
}

/// One listener's SASL settings.
pub(super) struct SaslListener {
    /// Empty if this node only calls others there.
    pub mechanisms: Vec<String>,
    /// For each of those, how long a session lasts. 0 is for ever.
    lifetimes_ms: Vec<i64>,
    pub plain_users: Option<Jaas>,
    pub login: Option<Arc<OwnLogin>>,
    /// The controllers that have refused that login, and are shown the file's until they refuse that.
    refused_by: Mutex<Vec<Endpoint>>,
}

/// What a SCRAM login is checked against.
#[derive(Clone, PartialEq)]
pub(super) enum Secret {
    Stored(Credential),
    /// The password with which this node logs in to the other controllers.
    Own(Credential),
    /// The file's password, beside a stored one that may be out of date. It is good only for elections.
    Presumed(Credential),
}

impl Secret {
    pub fn credential(&self) -> &Credential {
        let (Self::Stored(credential) | Self::Own(credential) | Self::Presumed(credential)) = self;
        credential
    }

    /// Whether the user of a session that began with this secret still exists, given the user's `current` one.
    pub fn follow(&mut self, current: Option<&Self>) -> bool {
        match (&*self, current) {
            (_, None) => false,
            (Self::Own(credential), Some(Self::Stored(_))) => {
                // From now on, to find the node's own password again means that the user was deleted.
                *self = Self::Stored(credential.clone());
                true
            }
            (_, Some(Self::Own(_))) => matches!(self, Self::Own(_)),
            (_, Some(_)) => true,
        }
    }
}

impl Realm {
    pub fn from_file(config: &NodeConfig) -> Result<Self, Fatal> {
        let settings = config.settings.with_dynamic([], []);
        let listener = |name: &str| Ok((name.to_owned(), Arc::new(SaslListener::new(config, &settings, name)?)));
        let listeners: BTreeMap<_, _> = config.sasl_listeners().map(listener).collect::<Result<_, Fatal>>()?;
        Ok(Self {
            file_login: listeners.get(&config.controller_listener_name).and_then(|it| it.login.clone()),
            presumed: OnceLock::new(),
            listeners,
            image: Image::default(),
            settings,
            is_informed: false,
            controller_listener: config.controller_listener_name.clone(),
        })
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

    /// The nodes' password may have changed while this voter was down, and it can learn of that only from a leader, who
    /// may need its vote. So until it has caught up, its file's password counts beside the stored one.
    pub fn presumed(&self, listener: &str, user: &str, mechanism: Mechanism) -> Option<Secret> {
        let login = self.file_login.as_ref().filter(|it| it.scram_user() == Some((user, mechanism)))?;
        if self.is_informed || listener != self.controller_listener {
            return None;
        }
        let Secret::Stored(stored) = self.secret(listener, user, mechanism)? else { return None };
        Some(Secret::Presumed(self.presumed.get_or_init(|| login.salted_like(mechanism, &stored)).clone()))
    }

    pub fn has_scram_user(&self, user: &str) -> bool {
        Mechanism::ALL.iter().any(|&mechanism| self.image.scram_credential(user, mechanism as i8).is_some())
    }

    /// The token, if it stands for a user. Kafka would let one of `Group:ann` in as `User:ann`, past the ACLs on that user.
    pub fn token(&self, id: &str) -> Option<&DelegationTokenRecord> {
        self.image.delegation_token(id).filter(|it| token::split(&it.owner).0 == token::USER_TYPE)
    }

    /// When the first of the tokens that still count at `unix_ms` expires.
    pub fn next_token_expiry_ms(&self, unix_ms: i64) -> Option<i64> {
        self.image.delegation_tokens().map(token::expiry_ms).filter(|expiry| *expiry > unix_ms).min()
    }

    /// The file's login, if `listener` is the controllers' and a dynamic value gives another.
    fn spare_login(&self, listener: &str) -> Option<&Arc<OwnLogin>> {
        let current = self.listener(listener).filter(|_| listener == self.controller_listener)?.login.as_ref();
        self.file_login.as_ref().filter(|&file| Some(file) != current)
    }
}

impl SaslListener {
    fn new(config: &NodeConfig, settings: &BrokerConfig, name: &str) -> Result<Self, Fatal> {
        let mut listener = Self::without_entries(config, settings, name);
        listener.plain_users = listener.read_plain_users(settings, name)?;
        listener.login = OwnLogin::new(config, settings, name)?.map(Arc::new);
        Ok(listener)
    }

    /// For `settings` that have an error. The node keeps its login, with which it can fetch a correction.
    fn with_usable_parts(&self, config: &NodeConfig, settings: &BrokerConfig, name: &str) -> Self {
        let mut listener = Self::without_entries(config, settings, name);
        listener.plain_users = listener.read_plain_users(settings, name).unwrap_or_default();
        listener.login = self.login.clone();
        listener
    }

    fn read_plain_users(&self, settings: &BrokerConfig, name: &str) -> Result<Option<Jaas>, Fatal> {
        let has_plain = self.mechanisms.iter().any(|mechanism| mechanism == plain::NAME);
        has_plain.then(|| jaas(settings, name, plain::NAME)).transpose()
    }

    fn without_entries(config: &NodeConfig, settings: &BrokerConfig, name: &str) -> Self {
        let is_served = config.broker_listeners.iter().chain(&config.controller_listeners).any(|it| it.name == name);
        let mut mechanisms = settings.for_listener(name, key::SASL_ENABLED_MECHANISMS);
        // Anyone is told this list, and a dynamic value may hold anything, even a secret from a config provider.
        mechanisms.retain(|it| {
            is_served && ([plain::NAME, bearer::NAME].contains(&it.as_str()) || Mechanism::from_name(it).is_some())
        });
        let lifetime_ms = |it: &String| settings.for_mechanism(name, it, key::CONNECTIONS_MAX_REAUTH_MS).max(0);
        Self {
            lifetimes_ms: mechanisms.iter().map(lifetime_ms).collect(),
            plain_users: None,
            login: None,
            refused_by: Mutex::default(),
            mechanisms,
        }
    }

    /// How long a session by `mechanism` lasts, in milliseconds. `None` if the listener does not offer it.
    pub fn lifetime_ms(&self, mechanism: &str) -> Option<i64> {
        self.mechanisms.iter().zip(&self.lifetimes_ms).find(|(offered, _)| *offered == mechanism).map(|(_, ms)| *ms)
    }
}

/// The realm, as it follows the node's metadata.
pub(crate) struct Realms {
    shared: Arc<Shared>,
    /// As it was last needed.
    known: Mutex<Arc<Realm>>,
}

impl Realms {
    /// Fails if the SASL settings of the node's file cannot be used.
    pub fn new(shared: &Arc<Shared>) -> Result<Self, Fatal> {
        Ok(Self { shared: shared.clone(), known: Mutex::new(Arc::new(Realm::from_file(&shared.config)?)) })
    }

    /// The realm of the node's newest metadata. It is the same one for as long as nothing in it has changed.
    pub(super) fn current(&self) -> Arc<Realm> {
        let shared = &self.shared;
        let mut known = self.known.lock();
        if known.listeners.is_empty() {
            return known.clone();
        }
        let is_informed = shared.is_informed();
        let image = shared.newest_image();
        let settings = shared.settings(&image);
        let has_same_settings = settings == known.settings;
        let has_same_secrets =
            image.shares_scram_credentials_with(&known.image) && image.shares_delegation_tokens_with(&known.image);
        if has_same_settings && has_same_secrets && is_informed == known.is_informed {
            return known.clone();
        }
        let mut listeners = known.listeners.clone();
        for (name, listener) in listeners.iter_mut().filter(|_| !has_same_settings) {
            match SaslListener::new(&shared.config, &settings, name) {
                Ok(changed) => *listener = Arc::new(changed),
                // What is in use so far may be the file's users, whom an earlier dynamic value had removed.
                Err(error) if !known.is_informed => {
                    tracing::warn!(
                        listener = name,
                        "Correct or delete this node's dynamic SASL settings. Until then, an entry that cannot be read lets nobody in by PLAIN: {error}"
                    );
                    *listener = Arc::new(listener.with_usable_parts(&shared.config, &settings, name));
                }
                Err(error) => tracing::warn!(listener = name, "Keeping the SASL settings in use: {error}"),
            }
        }
        *known = Arc::new(Realm {
            image,
            settings,
            is_informed,
            listeners,
            controller_listener: known.controller_listener.clone(),
            file_login: known.file_login.clone(),
            presumed: OnceLock::new(),
        });
        known.clone()
    }

    /// Whether this node logs in to the controllers with this SCRAM credential.
    pub fn logs_in_with(&self, user: &str, mechanism: Mechanism) -> bool {
        let realm = self.current();
        let login = realm.listener(&realm.controller_listener).and_then(|it| it.login.as_ref());
        login.is_some_and(|it| it.scram_user() == Some((user, mechanism)))
    }

    /// With what this node logs in to `peer` on `listener`, if that has SASL.
    pub fn login_for(&self, listener: &str, peer: &Endpoint) -> Option<Arc<OwnLogin>> {
        let realm = self.current();
        let sasl = realm.listener(listener)?;
        let spare = realm.spare_login(listener).filter(|_| sasl.refused_by.lock().contains(peer));
        spare.or(sasl.login.as_ref()).cloned()
    }

    /// The correction of a wrong dynamic login comes from the controllers, so they are shown it and the file's in turn.
    pub fn note_refusal(&self, listener: &str, peer: &Endpoint, refused: &Login) {
        let realm = self.current();
        let Some((sasl, spare)) = realm.listener(listener).zip(realm.spare_login(listener)) else { return };
        let mut refused_by = sasl.refused_by.lock();
        refused_by.retain(|it| it != peer);
        if *refused != spare.login {
            refused_by.push(peer.clone());
        }
    }
}

/// Whether every listener whose SASL settings can be used `before` a change has such `after` it.
pub(crate) fn check_sasl_change(config: &NodeConfig, before: &BrokerConfig, after: &BrokerConfig) -> Result<(), Fatal> {
    config.sasl_listeners().try_for_each(|name| match SaslListener::new(config, after, name) {
        Err(error) if SaslListener::new(config, before, name).is_ok() => Err(error),
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use kraftd_config::Properties;

    use super::*;

    #[test]
    fn an_entry_that_cannot_be_read_leaves_the_nodes_login_and_no_plain_users() {
        const ENTRY: &str = "listener.name.controller.plain.sasl.jaas.config";
        let file = format!(
            "process.roles=controller\nnode.id=1\nlisteners=CONTROLLER://a:1\ncontroller.listener.names=CONTROLLER\n\
             controller.quorum.voters=1@a:1\nlistener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT\n\
             sasl.enabled.mechanisms=PLAIN\nsasl.mechanism.controller.protocol=PLAIN\n\
             {ENTRY}=m required username=a password=b user_a=b;"
        );
        let config = NodeConfig::new(&Properties::parse(file.as_bytes()).unwrap(), "a").unwrap();
        let realm = Realm::from_file(&config).unwrap();
        let before = realm.listener("CONTROLLER").unwrap();
        let settings = config.settings.with_dynamic([], [(ENTRY, "no entry")]);
        let after = before.with_usable_parts(&config, &settings, "CONTROLLER");
        assert_eq!([before, &after].map(|it| it.plain_users.is_some()), [true, false]);
        assert!(after.login.is_some());
    }

    #[test]
    fn a_session_by_the_nodes_own_password_outlives_a_new_credential_and_not_its_deletion() {
        let credential = |password: &[u8]| Credential::new(Mechanism::Sha256, password, b"salt", 4096);
        let own = Secret::Own(credential(b"file"));
        let stored = Secret::Stored(credential(b"newer"));
        let mut session = own.clone();
        assert_eq!([&own, &stored, &stored, &own].map(|it| session.follow(Some(it))), [true, true, true, false]);
    }
}
