//! How many connections may be open: in all, and from one address.

use std::collections::HashMap;
use std::net::IpAddr;

use kraftd_config::{BrokerConfig, broker};
use parking_lot::Mutex;

pub struct Admission {
    /// What the descriptors allow.
    capacity: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

/// The limits that the settings give, with host names resolved.
#[derive(Default)]
pub struct Rules {
    total: usize,
    per_address: usize,
    overrides: Vec<(String, usize)>,
    resolved: HashMap<IpAddr, usize>,
}

impl Rules {
    /// Follows a change of the settings. Names are looked up only when the overrides have changed.
    pub async fn update(&mut self, settings: &BrokerConfig) {
        let count = |number: i32| usize::try_from(number).unwrap_or_default();
        self.total = count(settings.get(broker::MAX_CONNECTIONS));
        self.per_address = count(settings.get(broker::MAX_CONNECTIONS_PER_IP));
        let overrides = settings.connection_limits_by_host().unwrap_or_default();
        if overrides == self.overrides {
            return;
        }
        self.resolved.clear();
        for (host, limit) in &overrides {
            match tokio::net::lookup_host((host.as_str(), 0)).await {
                Ok(addresses) => self.resolved.extend(addresses.map(|address| (address.ip().to_canonical(), *limit))),
                Err(error) => {
                    tracing::warn!("max.connections.per.ip.overrides has {host:?}, which is unknown: {error}")
                }
            }
        }
        self.overrides = overrides;
    }
}

impl Admission {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, open: Mutex::default() }
    }

    /// Counts a connection in, or says which limit is in its way. As in Kafka, `max.connections` does not keep brokers
    /// or controllers apart.
    pub fn enter(&self, address: IpAddr, rules: &Rules, is_between_nodes: bool) -> Result<(), String> {
        let mut open = self.open.lock();
        let from_there = open.by_address.get(&address).copied().unwrap_or_default();
        if open.total >= self.capacity {
            return Err(format!("{} connections are open, which is all that `ulimit -n` has room for", open.total));
        }
        if open.total >= rules.total && !is_between_nodes {
            return Err(format!("max.connections is {}", rules.total));
        }
        if from_there >= rules.resolved.get(&address).copied().unwrap_or(rules.per_address) {
            return Err(format!("this address has {from_there} connections, all that max.connections.per.ip allows"));
        }
        open.total += 1;
        open.by_address.insert(address, from_there + 1);
        Ok(())
    }

    pub fn leave(&self, address: IpAddr) {
        let mut open = self.open.lock();
        open.total -= 1;
        if let Some(others @ 1..) = open.by_address.remove(&address).map(|count| count - 1) {
            open.by_address.insert(address, others);
        }
    }
}
