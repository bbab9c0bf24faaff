//! Brokers' log directories: which holds each replica (KIP-858), which have failed, and which are cordoned (KIP-1066).

use kraftd_metadata::{Broker, Image};
use kraftd_protocol::assign_replicas_to_dirs_response::{DirectoryData, PartitionData, TopicData};
use kraftd_protocol::{AssignReplicasToDirsRequest, AssignReplicasToDirsResponse, BrokerRegistrationChangeRecord};
use kraftd_wire::{ApiError, ErrorCode, NodeId, Uuid};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::election::{Departure, Election};
use crate::heartbeat::no_change;

/// The directory of a new replica. A broker that has several chooses for itself.
pub(crate) fn initial_directory(image: &Image, broker: NodeId) -> Uuid {
    match image.broker(broker).map(Broker::log_dirs) {
        Some([]) => Uuid::DIRECTORY_MIGRATING,
        Some([only]) => *only,
        _ => Uuid::DIRECTORY_UNASSIGNED,
    }
}

impl Draft<'_> {
    pub(crate) fn note_offline_dirs(&mut self, broker: &Broker, offline: &[Uuid]) {
        let (failed, log_dirs): (Vec<Uuid>, _) = broker.log_dirs().iter().partition(|dir| offline.contains(dir));
        if failed.is_empty() {
            return;
        }
        tracing::warn!(broker = %broker.id(), ?failed, "A broker's log directories have failed");
        let departure = Departure { broker: broker.id(), log_intact: true };
        self.depart(departure, |partition| partition.directory(broker.id()).is_some_and(|dir| failed.contains(&dir)));
        self.distrust_lost_replicas(broker.id());
        self.push(BrokerRegistrationChangeRecord { log_dirs, ..no_change(broker) });
    }

    /// For a broker that has one directory fewer. Any replica that is recorded as lost may have been in it, and could
    /// start empty elsewhere with nothing to show for that, so it stops being eligible.
    pub(crate) fn distrust_lost_replicas(&mut self, broker: NodeId) {
        let departure = Departure { broker, log_intact: false };
        self.depart(departure, |partition| partition.directory(broker) == Some(Uuid::DIRECTORY_LOST));
    }

    pub(crate) fn note_cordoned_dirs(&mut self, broker: &Broker, reported: Option<&[Uuid]>) {
        let Some(reported) = reported.filter(|_| self.metadata_version().has_cordoned_log_dirs()) else { return };
        let cordoned: Vec<_> = broker.log_dirs().iter().copied().filter(|dir| reported.contains(dir)).collect();
        if broker.cordoned_log_dirs() != Some(&cordoned) {
            self.push(BrokerRegistrationChangeRecord { cordoned_log_dirs: Some(cordoned), ..no_change(broker) });
        }
    }

    fn assign_directory(&mut self, broker: &Broker, dir: Uuid, topic_id: Uuid, index: i32) -> Result<(), ErrorCode> {
        let topic = self.image().topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let position = partition.replicas.iter().position(|&id| id == broker.id());
        let position = position.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let rules = if broker.has_online_dir(dir) {
            self.rules(topic, Election::Clean)
        } else {
            // A replica that only steps aside names its directory again at once, and may be the last complete one.
            let election = if dir == Uuid::DIRECTORY_LOST { Election::Clean } else { Election::AsConfigured };
            self.rules(topic, election).without(Departure { broker: broker.id(), log_intact: true })
        };
        self.change_partition(topic_id, index, rules, |partition| {
            let former = std::mem::replace(&mut partition.directories[position], dir);
            // Nothing is copied out of a directory that is gone, so this replica starts empty. One that was only
            // said to be lost has stepped aside or could not be opened, and has all that it had.
            if former != dir && former != Uuid::DIRECTORY_LOST && !broker.has_online_dir(former) {
                partition.elr.retain(|&id| id != broker.id());
            }
        });
        Ok(())
    }
}

impl ControllerRequest for AssignReplicasToDirsRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> AssignReplicasToDirsResponse {
        AssignReplicasToDirsResponse { error_code: error.code, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AssignReplicasToDirsResponse, ApiError> {
        let broker = draft.broker_at(self.broker_id, self.broker_epoch)?.clone();
        let mut response = AssignReplicasToDirsResponse::default();
        for directory in &self.directories {
            let topics = directory.topics.iter().map(|topic| {
                let partitions = topic.partitions.iter().map(|partition| {
                    let partition_index = partition.partition_index;
                    let assigned = draft.assign_directory(&broker, directory.id, topic.topic_id, partition_index);
                    PartitionData {
                        partition_index,
                        error_code: assigned.err().unwrap_or_default(),
                        ..Default::default()
                    }
                });
                TopicData { topic_id: topic.topic_id, partitions: partitions.collect(), ..Default::default() }
            });
            response.directories.push(DirectoryData {
                id: directory.id,
                topics: topics.collect(),
                ..Default::default()
            });
        }
        Ok(response)
    }
}
