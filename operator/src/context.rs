//! What lasts from one reconcile to the next.

use std::sync::Arc;

use kube::Client;

use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::names::Names;
use crate::observe::filling::Gauges;
use crate::observe::issuers::Issuers;
use crate::observe::strays::Strays;
use crate::observe::traffic::Meters;
use crate::site::Platform;

/// What all reconciles share.
pub struct Context {
    /// For calls, each of which has a timeout.
    pub client: Client,
    /// For watches, which are silent for minutes, and have a timeout of their own.
    pub watcher: Client,
    pub default_image: String,
    /// This replica's name.
    pub identity: String,
    pub metrics: Arc<Metrics>,
    pub memory: Arc<Memory>,
    pub platform: Platform,
    pub strays: Strays,
    pub meters: Meters,
    pub gauges: Gauges,
    pub issuers: Issuers,
}

impl Context {
    /// The KafkaCluster has been deleted.
    pub fn forget(&self, namespace: Option<&str>, name: &str) {
        let names = Names::new(namespace.unwrap_or_default(), name);
        self.metrics.forget(&names);
        self.memory.forget(&names);
        self.strays.forget(&names);
        self.meters.forget(&names);
        self.gauges.forget(&names);
    }
}
