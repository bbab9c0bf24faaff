//! The identity providers whose tokens the listeners take, and their keys as they were last fetched.
//!
//! A failure keeps the keys that there are, and no session depends on them. So a provider that is down costs only the
//! logins with a key that it has made since.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_auth::Jaas;
use kraftd_auth::bearer::{self, Bearer, KeySet, Rules, TokenError};
use kraftd_config::{BrokerConfig, TokenSettings, broker as key};
use kraftd_wire::Instant;
use parking_lot::Mutex;

use crate::host::Lane;
use crate::shared::{Fatal, Shared};
use crate::signal::Signal;

/// The least time between two fetches that tokens cause. Anyone can send a token with a new key id.
const PAUSE_FOR_STRANGERS: Duration = Duration::from_secs(10);
/// A file costs nobody else anything, so a key that has left it stops counting soon.
const FILE_INTERVAL: Duration = Duration::from_secs(1);
/// No setting makes the node ask more often.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
/// How long a login waits for a fetch that may bring its key.
const PATIENCE: Duration = Duration::from_secs(3);

/// By listener.
pub(super) struct Issuers(BTreeMap<String, Arc<Issuer>>);

pub(super) struct Issuer {
    shared: Arc<Shared>,
    settings: TokenSettings,
    trust: Option<BrokerConfig>,
    rules: Rules,
    /// It is set at the end of each fetch, also of one that failed.
    keys: Signal<Arc<KeySet>>,
    /// Whether a fetch is under way, or has been asked for.
    is_fetching: Signal<bool>,
    /// From when a token may cause another.
    open_to_strangers_at: Mutex<Instant>,
}

impl Issuers {
    /// For every listener whose file has the settings, since the mechanism can be enabled while the node runs.
    pub fn new(shared: &Arc<Shared>) -> Result<Self, Fatal> {
        let config = &shared.config;
        let file = config.settings.with_dynamic([], []);
        let served = config.broker_listeners.iter().chain(&config.controller_listeners);
        let mut issuers = BTreeMap::new();
        for name in served.filter(|it| it.protocol.has_sasl()).map(|it| &it.name) {
            let Ok(settings) = TokenSettings::of(&file, name) else { continue };
            let entry = file.for_mechanism(name, bearer::NAME, key::SASL_JAAS_CONFIG);
            let issuer = Issuer::new(shared, settings, entry.as_deref());
            let unusable =
                |error| Fatal(format!("The sasl.jaas.config of {name} for OAUTHBEARER cannot be used: {error}"));
            issuers.insert(name.clone(), Arc::new(issuer.map_err(unusable)?));
        }
        Ok(Self(issuers))
    }

    pub fn start(&self) {
        for issuer in self.0.values() {
            issuer.shared.spawn(Lane::Data, issuer.clone().keep_keys());
        }
    }

    pub fn of(&self, listener: &str) -> Option<&Issuer> {
        self.0.get(listener).map(Arc::as_ref)
    }
}

impl Issuer {
    fn new(shared: &Arc<Shared>, settings: TokenSettings, entry: Option<&str>) -> Result<Self, String> {
        let entry = entry.map(str::parse::<Jaas>).transpose().map_err(|error| error.to_string())?;
        let stores = Vec::from_iter(entry.iter().flat_map(Jaas::tls_options));
        let trust = (!stores.is_empty()).then(|| BrokerConfig::from_pairs(stores));
        let reserved = entry.as_ref().and_then(|entry| entry.option(bearer::RESERVED_USERS));
        Ok(Self {
            shared: shared.clone(),
            trust: trust.transpose().map_err(|error| error.to_string())?,
            rules: Rules {
                issuer: settings.issuer.clone(),
                audiences: settings.audiences.clone(),
                clock_skew_ms: i64::from(settings.clock_skew_seconds.max(0)) * 1000,
                user_claim: settings.user_claim.clone(),
                reserved_users: reserved.map(Rules::reserving).transpose()?,
            },
            settings,
            keys: Signal::default(),
            is_fetching: Signal::new(true),
            open_to_strangers_at: Mutex::new(Instant::ZERO),
        })
    }

    /// `has_password` says whether a user has a SCRAM credential.
    pub fn check(&self, token: &str, has_password: impl FnOnce(&str) -> bool) -> Result<Bearer, TokenError> {
        let bearer = self.rules.check(token, &self.keys.get(), self.shared.now().unix_ms)?;
        if self.rules.reserved_users.is_some() && has_password(&bearer.user) {
            return Err(TokenError::Reserved(bearer.user));
        }
        Ok(bearer)
    }

    /// If the key of `token` is unknown, waits a little for a fetch: one that is under way, or one that it may cause.
    pub async fn look_for_key(&self, token: &str) {
        let seen = self.keys.get();
        if seen.lacks_key_of(token) && (**self.is_fetching.peek() || self.ask_for_fetch()) {
            self.shared.until(self.shared.after(PATIENCE), self.keys.changed_from(&seen)).await;
        }
    }

    fn ask_for_fetch(&self) -> bool {
        let mut open_at = self.open_to_strangers_at.lock();
        let is_open = self.shared.now().instant >= *open_at;
        if is_open {
            *open_at = self.shared.after(if self.is_file() { LEAST_PAUSE } else { PAUSE_FOR_STRANGERS });
            self.is_fetching.set(true);
        }
        is_open
    }

    fn is_file(&self) -> bool {
        self.settings.keys_url.starts_with("file:")
    }

    async fn keep_keys(self: Arc<Self>) {
        let TokenSettings { keys_url: url, refresh, first_backoff, longest_backoff, .. } = &self.settings;
        let mut backoff = None;
        loop {
            self.is_fetching.set(true);
            let fetched = self.fetch().await;
            self.is_fetching.set(false);
            let mut keys = Arc::clone(&*self.keys.get());
            match fetched {
                Ok(fetched) => {
                    if backoff.take().is_some() || fetched != *keys {
                        tracing::info!(url, ids = ?Vec::from_iter(fetched.ids()), "Loaded the keys for OAUTHBEARER");
                    }
                    keys = Arc::new(fetched);
                }
                Err(error) => {
                    if backoff.is_none() {
                        tracing::warn!(
                            url,
                            "Cannot load the keys for OAUTHBEARER, so those that are known stay: {error}"
                        );
                    }
                    let doubled = |last: Duration| last.max(LEAST_PAUSE).saturating_mul(2).min(*longest_backoff);
                    backoff = Some(backoff.map_or(*first_backoff, doubled));
                }
            }
            self.keys.set(Arc::new(keys));
            let pause = if self.is_file() { FILE_INTERVAL } else { backoff.unwrap_or(*refresh).max(LEAST_PAUSE) };
            self.shared.until(self.shared.after(pause), self.is_fetching.wait_until(|asked| **asked)).await;
        }
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let json = self.shared.host.fetch(&self.settings.keys_url, self.trust.as_ref()).await;
        KeySet::parse(&json.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
    }
}
