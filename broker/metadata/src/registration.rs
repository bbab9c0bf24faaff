//! The registrations of brokers and controllers. Each wraps its record, so that a snapshot loses nothing of it.

use std::ops::RangeInclusive;

use kraftd_protocol::{BrokerRegistrationChangeRecord, RegisterBrokerRecord, RegisterControllerRecord};
use kraftd_wire::{BrokerEpoch, Endpoint, NodeId, Uuid};

use crate::ReplayError;

/// A registered broker.
#[derive(Debug, Clone, PartialEq)]
pub struct Broker(pub(crate) RegisterBrokerRecord);

impl Broker {
    pub fn id(&self) -> NodeId {
        self.0.broker_id
    }

    /// The offset at which this incarnation registered.
    pub fn epoch(&self) -> BrokerEpoch {
        self.0.broker_epoch
    }

    /// Differs for each start of the broker's process.
    pub fn incarnation_id(&self) -> Uuid {
        self.0.incarnation_id
    }

    pub fn rack(&self) -> Option<&str> {
        self.0.rack.as_deref()
    }

    pub fn is_fenced(&self) -> bool {
        self.0.fenced
    }

    pub fn in_controlled_shutdown(&self) -> bool {
        self.0.in_controlled_shutdown
    }

    /// Whether the broker may lead partitions and join ISRs.
    pub fn is_active(&self) -> bool {
        !self.is_fenced() && !self.in_controlled_shutdown()
    }

    /// The advertised listeners, by name.
    pub fn listeners(&self) -> impl Iterator<Item = (&str, Endpoint)> {
        self.0.end_points.iter().map(|listener| (listener.name.as_str(), Endpoint::new(&listener.host, listener.port)))
    }

    /// The advertised address of one listener.
    pub fn endpoint(&self, listener: &str) -> Option<Endpoint> {
        let found = self.0.end_points.iter().find(|endpoint| endpoint.name == listener)?;
        Some(Endpoint::new(&found.host, found.port))
    }

    /// The log directories that have not failed.
    pub fn log_dirs(&self) -> &[Uuid] {
        &self.0.log_dirs
    }

    /// The log directories that take no new replicas, or `None` until the broker has reported them.
    pub fn cordoned_log_dirs(&self) -> Option<&[Uuid]> {
        self.0.cordoned_log_dirs.as_deref()
    }

    /// Whether some log directory takes new replicas.
    pub fn has_uncordoned_dir(&self) -> bool {
        let cordoned = self.cordoned_log_dirs().unwrap_or_default();
        self.log_dirs().is_empty() || self.log_dirs().iter().any(|dir| !cordoned.contains(dir))
    }

    /// Whether a replica that is assigned to `dir` is usable. One that has no directory yet is.
    pub fn has_online_dir(&self, dir: Uuid) -> bool {
        match dir {
            Uuid::DIRECTORY_MIGRATING | Uuid::DIRECTORY_UNASSIGNED => true,
            Uuid::DIRECTORY_LOST => false,
            _ => self.log_dirs().is_empty() || self.log_dirs().contains(&dir),
        }
    }

    /// The levels of `feature` that the broker can run at.
    pub fn supported(&self, feature: &str) -> RangeInclusive<i16> {
        let found = self.0.features.iter().find(|range| range.name == feature);
        found.map_or(0..=0, |range| range.min_supported_version..=range.max_supported_version)
    }

    pub(crate) fn changed(&self, change: &BrokerRegistrationChangeRecord) -> Result<Self, ReplayError> {
        let mut record = self.0.clone();
        record.fenced = match change.fenced {
            -1 => false,
            0 => record.fenced,
            1 => true,
            value => return Err(ReplayError::InvalidValue { field: "Fenced", value }),
        };
        record.in_controlled_shutdown |= match change.in_controlled_shutdown {
            0 => false,
            1 => true,
            value => return Err(ReplayError::InvalidValue { field: "InControlledShutdown", value }),
        };
        if !change.log_dirs.is_empty() {
            record.log_dirs.clone_from(&change.log_dirs);
        }
        if change.cordoned_log_dirs.is_some() {
            record.cordoned_log_dirs.clone_from(&change.cordoned_log_dirs);
        }
        Ok(Self(record))
    }
}

/// A registered controller. Registration says nothing about being a voter.
#[derive(Debug, Clone, PartialEq)]
pub struct ControllerNode(pub(crate) RegisterControllerRecord);

impl ControllerNode {
    pub fn id(&self) -> NodeId {
        self.0.controller_id
    }

    /// Differs for each start of the controller's process.
    pub fn incarnation_id(&self) -> Uuid {
        self.0.incarnation_id
    }

    /// The advertised address of one listener.
    pub fn endpoint(&self, listener: &str) -> Option<Endpoint> {
        let found = self.0.end_points.iter().find(|endpoint| endpoint.name == listener)?;
        Some(Endpoint::new(&found.host, found.port))
    }

    /// The levels of `feature` that the controller can run at.
    pub fn supported(&self, feature: &str) -> RangeInclusive<i16> {
        let found = self.0.features.iter().find(|range| range.name == feature);
        found.map_or(0..=0, |range| range.min_supported_version..=range.max_supported_version)
    }
}
