//! Finds out what the network lets a pod connect to.

use serde_json::json;

use super::{Namespace, clients, in_time};
use crate::attempt;

/// A pod that dials. It has the label `run: prober`.
#[derive(Debug)]
pub struct Prober<'a>(&'a Namespace);

impl<'a> Prober<'a> {
    pub fn start(namespace: &'a Namespace) -> Self {
        namespace.start_tools("prober", json!({}), clients::restricted(json!({})));
        namespace.kubectl("label pod prober run=prober");
        Self(namespace)
    }

    /// Whether a TCP connection comes about within two seconds. `None` if none was tried, as without DNS.
    fn connects(&self, address: &str) -> Option<bool> {
        let log =
            attempt(&mut self.0.command(&format!("exec prober -- kcat -L -m 2 -d broker -b {address}")), "").stderr;
        log.contains("Connecting to ip").then(|| log.contains("Connected to ip"))
    }

    /// Waits, since a policy takes a moment to be enforced.
    #[track_caller]
    pub fn assert_reaches(&self, address: &str) {
        in_time(&format!("{} reaches {address}", self.0.name), || self.connects(address) == Some(true));
    }

    /// Only an address that something listens on proves anything.
    #[track_caller]
    pub fn assert_kept_from(&self, addresses: &[String]) {
        std::thread::scope(|scope| {
            for address in addresses {
                let what = format!("{} is kept from {address}", self.0.name);
                scope.spawn(move || in_time(&what, || self.connects(address) == Some(false)));
            }
        });
    }
}
