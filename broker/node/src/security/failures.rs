//! How many SASL logins have failed on each listener.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kraftd_config::NodeConfig;

pub(super) struct FailedLogins(BTreeMap<String, AtomicU64>);

impl FailedLogins {
    /// Each listener starts at 0, so that its first failures show as an increase.
    pub fn new(config: &NodeConfig) -> Self {
        let listeners = config.broker_listeners.iter().chain(&config.controller_listeners);
        Self(listeners.map(|listener| (listener.name.clone(), AtomicU64::new(0))).collect())
    }

    pub fn note(&self, listener: &str) {
        if let Some(count) = self.0.get(listener) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn counts(&self) -> Vec<(String, u64)> {
        self.0.iter().map(|(listener, count)| (listener.clone(), count.load(Relaxed))).collect()
    }
}
