//! Measures each partition's traffic, for as long as the plan asks for that.
//!
//! A measurement is held in memory only. A restarted operator measures again.

mod meter;
pub mod reading;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use kraftd_placement::{Balance, Flow};
use kraftd_wire::{NodeId, TopicPartition};

pub use self::meter::Meter;
use super::Metadata;
use super::kafka::Caller;
use super::kubernetes::Objects;
use crate::names::Names;
use crate::volume::Round;

/// What a plan wants of the cluster's meter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Metering {
    /// The cluster is not in its usual state, so nothing is measured. A round keeps the measurement that it has.
    #[default]
    Suspended,
    Off,
    /// Measure on and on, and note which brokers stay above the mean.
    Watch,
    /// Get one measurement, and hold it.
    Round(Round),
}

/// What the meter shows.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// The round for which the measurement is held.
    pub round: Option<Round>,
    pub measurement: Arc<Measurement>,
}

/// The traffic over some minutes, and the cluster as it was at their end. It has all that a plan is made from.
#[derive(Debug)]
pub struct Measurement {
    pub brokers: Vec<MeasuredBroker>,
    pub partitions: Vec<MeasuredPartition>,
    pub counts_reads: bool,
    /// The brokers that have stayed well above the mean.
    pub strained: Vec<NodeId>,
    /// Whether no broker has been above its share of late.
    pub is_calm: bool,
    /// What the planner makes of all that. It is kept only so as not to be computed at every look.
    pub balance: OnceLock<Balance>,
}

#[derive(Debug)]
pub struct MeasuredBroker {
    pub id: NodeId,
    pub rack: Option<String>,
    pub free_bytes: Option<u64>,
}

#[derive(Debug)]
pub struct MeasuredPartition {
    pub name: TopicPartition,
    pub replicas: Vec<NodeId>,
    pub bytes: u64,
    pub flow: Flow,
}

/// By namespace and name.
type Clusters = BTreeMap<(String, String), Meter>;

#[derive(Default)]
pub struct Meters(Mutex<Clusters>);

impl Meters {
    pub fn traffic(&self, names: &Names) -> Option<Traffic> {
        self.clusters().get(&names.key())?.traffic()
    }

    /// Tells the cluster's meter what is wanted, and gives it a reading if one is due.
    pub async fn tend(&self, metering: Metering, caller: &Caller, objects: &Objects, metadata: Option<&Metadata>) {
        let key = caller.names.key();
        let now = Instant::now();
        let is_due = self.clusters().entry(key.clone()).or_default().direct(metering, now);
        if let Some(metadata) = metadata.filter(|_| is_due) {
            let reading = reading::take(caller, objects, metadata).await;
            self.clusters().entry(key).and_modify(|meter| meter.note(reading, metadata, now));
        }
    }

    /// The KafkaCluster has been deleted.
    pub fn forget(&self, names: &Names) {
        self.clusters().remove(&names.key());
    }

    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
