//! The quorum's requests, a file for each family: how one is asked, how it is served, and what its answer does.

/// The one partition that a message of the quorum's is about, if it is the metadata log's.
macro_rules! only_partition {
    ($message:expr) => {
        only_partition!($message, topic_name, partition_index)
    };
    ($message:expr, $name:ident, $index:ident) => {
        match &$message.topics[..] {
            [topic] if topic.$name == $crate::rpc::TOPIC => match &topic.partitions[..] {
                [partition] if partition.$index == 0 => Some(partition),
                _ => None,
            },
            _ => None,
        }
    };
}

/// The `topics` of a message of `$module` that is about the metadata log.
macro_rules! topics {
    ($module:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        vec![$module::TopicData {
            topic_name: $crate::rpc::TOPIC.to_owned(),
            partitions: vec![$module::PartitionData { $($field $(: $value)?,)* ..Default::default() }],
            ..Default::default()
        }]
    };
}

/// The `node_endpoints` of a response of `$module`.
macro_rules! node_endpoints {
    ($module:ident, $leader:expr) => {
        Vec::from_iter($leader.endpoint.map(|at| $module::NodeEndpoint {
            node_id: $leader.id,
            host: at.host.clone(),
            port: at.port.into(),
            ..Default::default()
        }))
    };
}

/// The [`News`](crate::role::News) in a response, whose `$leader` has a `leader_id` and a `leader_epoch`.
macro_rules! news {
    ($raft:expr, $response:expr, $leader:expr) => {
        $crate::role::News {
            epoch: $leader.leader_epoch,
            leader: $leader.leader_id.known(),
            listeners: ($response.node_endpoints.iter().filter(|node| node.node_id == $leader.leader_id))
                .filter_map(|node| Some(kraftd_wire::Endpoint::new(&*node.host, i64::from(node.port).try_into().ok()?)))
                .map(|endpoint| ($raft.config.listener_name.clone(), endpoint))
                .collect(),
        }
    };
}

mod describe;
mod epoch;
mod fetch;
mod fetch_snapshot;
mod membership;
mod reconfigure;
mod vote;

use std::cmp::Ordering;

use kraftd_wire::{Endpoint, ErrorCode, LeaderEpoch, NodeId, Now, Uuid};

pub(crate) use fetch::ParkedFetch;
pub(crate) use reconfigure::VoterChange;

use crate::role::Role;
use crate::{Output, Raft, ReplicaKey};

pub(crate) const TOPIC: &str = "__cluster_metadata";

/// When the same may be asked of the same peer again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Proceed,
    Pause,
}

/// The leader, as a response names it.
#[derive(Clone, Copy)]
struct NamedLeader<'a> {
    id: NodeId,
    epoch: LeaderEpoch,
    endpoint: Option<&'a Endpoint>,
}

impl Raft {
    /// Kafka takes another leader's name without an address as a fault, so it is given with one or not at all.
    fn named_leader(&self, listener: &str) -> NamedLeader<'_> {
        let (id, endpoint) = (self.leader().map(|(id, _)| id), self.leader_listeners.get(listener));
        let id = id.filter(|_| endpoint.is_some() || self.leading().is_some());
        NamedLeader { id: id.unwrap_or(NodeId::NONE), epoch: self.state.epoch, endpoint: id.and(endpoint) }
    }

    fn cluster_id(&self) -> Option<String> {
        Some(self.config.cluster_id.clone())
    }

    fn check_cluster(&self, claimed: Option<&str>) -> Result<(), ErrorCode> {
        match claimed {
            Some(id) if id != self.config.cluster_id => Err(ErrorCode::INCONSISTENT_CLUSTER_ID),
            _ => Ok(()),
        }
    }

    /// The partition of a request from this cluster, or the error for the whole of it.
    fn admit<P>(&self, claimed: Option<&str>, partition: Option<P>) -> Result<P, ErrorCode> {
        self.check_cluster(claimed)?;
        partition.ok_or(ErrorCode::INVALID_REQUEST)
    }

    /// For a request that only the leader of `epoch` can serve.
    fn check_leading(&self, epoch: LeaderEpoch) -> Result<(), ErrorCode> {
        match (epoch.cmp(&self.state.epoch), &self.role) {
            (Ordering::Less, _) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            (Ordering::Greater, _) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            (Ordering::Equal, Role::Leader(_)) => Ok(()),
            (Ordering::Equal, _) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    /// For a request from a candidate or a leader. The last epoch is refused since no election could follow it.
    fn admit_sender(&mut self, sender: NodeId, epoch: LeaderEpoch, now: Now) -> Result<(), ErrorCode> {
        if epoch < self.state.epoch {
            Err(ErrorCode::FENCED_LEADER_EPOCH)
        } else if sender.known().is_none() || epoch.next() == epoch {
            Err(ErrorCode::INVALID_REQUEST)
        } else if !self.allowance.draw(self.state.epoch, epoch, now.instant) {
            Err(ErrorCode::UNKNOWN_LEADER_EPOCH)
        } else {
            Ok(())
        }
    }

    /// For a request that names the voter it is meant for. The oldest versions name none.
    fn check_addressee(&self, id: NodeId, directory_id: Uuid) -> Result<(), ErrorCode> {
        let meant = id.known().is_none_or(|id| ReplicaKey { id, directory_id }.names(self.config.local));
        if meant { Ok(()) } else { Err(ErrorCode::INVALID_VOTER_KEY) }
    }

    /// The partition of a response that has no error of its own.
    fn accept<P>(&mut self, peer: &Endpoint, error: ErrorCode, partition: Option<P>) -> Option<P> {
        if error == ErrorCode::INCONSISTENT_CLUSTER_ID {
            self.outputs.push(Output::ForeignPeer(peer.clone()));
        }
        partition.filter(|_| error.is_ok())
    }
}
