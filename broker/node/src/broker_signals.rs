//! How far the broker role has come. The role's own tasks set these signals, and every part of it may read them.

use std::time::Duration;

use kraftd_config::{BrokerConfig, broker as key};
use kraftd_protocol::ApiVersionsResponse;
use kraftd_wire::{BrokerEpoch, millis};

use crate::shared::Metadata;
use crate::signal::Signal;

/// The stages of a broker's life, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Registering, and reading the metadata log.
    Joining,
    /// Opening its logs.
    Recovering,
    /// Its partitions follow the metadata, and it may be unfenced.
    Serving,
    /// Its logs are closed.
    Stopped,
}

/// The settings that requests read, parsed once for each change.
#[derive(Debug)]
pub struct RequestSettings {
    pub fetch_max_bytes: usize,
    /// Whether consumers are sent to the replica in their rack (KIP-392).
    pub reads_from_nearest: bool,
    pub verifies_transactions: bool,
    /// How long a fetch waits for tiered records, even beyond its own limit.
    pub remote_fetch_wait: Duration,
}

impl RequestSettings {
    pub(crate) fn new(config: &BrokerConfig) -> Self {
        Self {
            fetch_max_bytes: config.get(key::FETCH_MAX_BYTES).try_into().unwrap_or(0),
            reads_from_nearest: config.get(key::REPLICA_SELECTOR_CLASS).is_some_and(|it| it.contains("RackAware")),
            verifies_transactions: config.get(key::TRANSACTION_PARTITION_VERIFICATION_ENABLE),
            remote_fetch_wait: millis(config.get(key::REMOTE_FETCH_MAX_WAIT_MS)),
        }
    }
}

/// One for each broker, in an `Arc` that its parts share.
pub struct BrokerSignals {
    /// The metadata that the partitions have been brought to.
    pub applied: Signal<Metadata>,
    pub settings: Signal<RequestSettings>,
    /// [`BrokerEpoch::NONE`] until the controller has registered this incarnation.
    pub epoch: Signal<BrokerEpoch>,
    pub phase: Signal<Phase>,
    /// What the active controller serves, which bounds what can be forwarded to it.
    pub controller_apis: Signal<Option<ApiVersionsResponse>>,
}

impl BrokerSignals {
    pub(crate) fn new(config: &BrokerConfig) -> Self {
        Self {
            applied: Signal::default(),
            settings: Signal::new(RequestSettings::new(config)),
            epoch: Signal::new(BrokerEpoch::NONE),
            phase: Signal::new(Phase::Joining),
            controller_apis: Signal::default(),
        }
    }
}
