//! `connection_creation_rate` (KIP-612): how fast each address may open connections.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kraftd_auth::quota::{self, ConnectionRates, Usage};
use kraftd_config::{BrokerConfig, broker};
use kraftd_wire::Instant;
use parking_lot::Mutex;

use crate::world::Runtime;

/// The longest that a connection over its rate is held before it is closed. That slows a client that comes back at once.
const MAX_HOLD: Duration = Duration::from_secs(1);

/// The rates, with host names resolved.
#[derive(Default)]
pub struct Rates {
    given: Arc<ConnectionRates>,
    resolved: BTreeMap<IpAddr, f64>,
}

impl Rates {
    /// Follows a change of the quotas. Names are looked up only then.
    pub async fn update(&mut self, given: Arc<ConnectionRates>, runtime: &dyn Runtime) {
        let old = std::mem::replace(&mut self.given, given);
        if Arc::ptr_eq(&old, &self.given) || old == self.given {
            return;
        }
        self.resolved.clear();
        for (host, rate) in &self.given.by_host {
            match runtime.resolve(host).await {
                Ok(addresses) => self.resolved.extend(addresses.iter().map(|address| (address.to_canonical(), *rate))),
                Err(error) => tracing::warn!("{host:?} has a connection_creation_rate, and is unknown: {error}"),
            }
        }
    }
}

/// A connection that is over its address's rate.
pub struct Excess {
    pub reason: String,
    pub hold: Duration,
}

/// What each address has opened, on all the listeners of a lane.
pub struct Pace(Mutex<Usage<IpAddr>>);

impl Pace {
    pub fn new(settings: &BrokerConfig) -> Self {
        let burst =
            quota::burst(settings.get(broker::QUOTA_WINDOW_NUM), settings.get(broker::QUOTA_WINDOW_SIZE_SECONDS));
        Self(Mutex::new(Usage::new(burst)))
    }

    /// Counts a new connection, unless it is one too many.
    pub fn count(&self, address: IpAddr, rates: &Rates, now: Instant) -> Option<Excess> {
        let rate = rates.resolved.get(&address).copied().or(rates.given.default)?;
        let wait = self.0.lock().try_charge(address, 1.0, rate, now).err()?;
        let reason = format!("this address is over its connection_creation_rate of {rate} a second");
        Some(Excess { reason, hold: wait.min(MAX_HOLD) })
    }
}
