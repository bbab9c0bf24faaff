//! A node's health in numbers. Reading them waits for no partition's lock, so a stalled disk cannot stall it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join3;
use kraftd_config::topic::MIN_INSYNC_REPLICAS;
use kraftd_coordinator::group::{GroupShard, STREAMS_STATES, StreamsGauge};
use kraftd_coordinator::share::{ShareKey, ShareShard};
use kraftd_metadata::{ConfigResource, Image};
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use crate::coordinators::Coordinators;
use crate::logdirs::LogDirs;
use crate::replicas::{LogGauges, Replicas, TopicCounters};
use crate::security::Authenticator;
use crate::share_leader::{ShareGauges, ShareLeader};
use crate::shared::{QuorumGauges, Shared};

/// The offsets of a coordinator's shard that takes longer, as while it cannot commit, are left out.
const SHARD_PATIENCE: Duration = Duration::from_secs(1);

pub struct Gauges {
    pub metadata_offset: Offset,
    pub quorum_leader: NodeId,
    pub quorum_epoch: LeaderEpoch,
    pub quorum: QuorumGauges,
    pub is_controller: bool,
    pub leads_quorum: bool,
    pub cluster: ClusterGauges,
    /// By listener.
    pub failed_sasl_logins: Vec<(String, u64)>,
    /// Each directory, and whether it counts as full.
    pub fullness: Vec<(PathBuf, bool)>,
    /// Once its directories have been read.
    pub broker: Option<BrokerGauges>,
}

/// The whole cluster, as this node's metadata has it.
#[derive(Default)]
pub struct ClusterGauges {
    pub unfenced_brokers: usize,
    pub fenced_brokers: usize,
    pub topics: usize,
    pub partitions: usize,
    pub offline: usize,
    pub not_preferred: usize,
}

pub struct BrokerGauges {
    pub replicas: Vec<ReplicaGauges>,
    pub topics: Vec<(Arc<str>, Arc<TopicCounters>)>,
    pub isr_shrinks: u64,
    pub isr_expands: u64,
    pub offline_dirs: usize,
    pub damaged_replicas: usize,
    /// The offsets of the groups that this broker coordinates.
    pub committed: Vec<(Arc<str>, TopicPartition, Offset)>,
    /// The streams groups among them.
    pub streams_groups: Vec<StreamsGauge>,
    /// The share partitions whose state this broker coordinates.
    pub share_progress: Vec<ShareProgress>,
    pub share_leader: ShareGauges,
}

/// How far a share group has come in one partition.
pub struct ShareProgress {
    pub group: Arc<str>,
    pub name: TopicPartition,
    pub start: Offset,
    /// The records beyond `start` that are finished.
    pub finished: i32,
}

/// A replica on this broker. Only the leader's shows faults, so that each is counted once.
pub struct ReplicaGauges {
    pub name: TopicPartition,
    pub leads: bool,
    pub is_under_replicated: bool,
    pub is_under_min_isr: bool,
    pub is_at_min_isr: bool,
    pub is_reassigning: bool,
    pub log: Option<LogGauges>,
}

impl Gauges {
    /// All but the broker's.
    pub(crate) fn of(shared: &Shared, authenticator: &Authenticator) -> Self {
        let metadata = shared.metadata.get();
        let view = shared.quorum.get();
        let quorum_leader = view.leader.as_ref().map_or(NodeId::NONE, |(id, _)| *id);
        let quorum = shared.quorum_gauges.lock().clone();
        let fullness = |path: PathBuf| (path.clone(), shared.reserves.of(&path).is_full());
        Self {
            metadata_offset: metadata.offset,
            quorum_leader,
            quorum_epoch: view.epoch,
            quorum,
            is_controller: shared.config.roles.is_controller(),
            leads_quorum: quorum_leader == shared.id,
            cluster: ClusterGauges::of(&metadata.image),
            failed_sasl_logins: authenticator.failed_logins(),
            fullness: shared.config.directories().into_iter().map(PathBuf::from).map(fullness).collect(),
            broker: None,
        }
    }
}

impl ClusterGauges {
    fn of(image: &Image) -> Self {
        let fenced_brokers = image.brokers().filter(|broker| broker.is_fenced()).count();
        let mut it =
            Self { fenced_brokers, unfenced_brokers: image.brokers().count() - fenced_brokers, ..Self::default() };
        for topic in image.topics() {
            it.topics += 1;
            for (_, partition) in topic.partitions() {
                it.partitions += 1;
                it.offline += usize::from(partition.leader == NodeId::NONE);
                it.not_preferred += usize::from(partition.replicas.first() != Some(&partition.leader));
            }
        }
        it
    }
}

impl BrokerGauges {
    /// How many streams groups are in each state.
    pub fn streams_states(&self) -> [(&'static str, usize); STREAMS_STATES.len()] {
        STREAMS_STATES.map(|state| (state, self.streams_groups.iter().filter(|group| group.state == state).count()))
    }

    pub(crate) async fn of(
        shared: &Shared,
        log_dirs: &LogDirs,
        replicas: &Replicas,
        coordinators: &Coordinators,
        share_leader: &ShareLeader,
    ) -> Self {
        let metadata = shared.metadata.get();
        let counters = &replicas.counters;
        let committed = coordinators.groups.survey(SHARD_PATIENCE, GroupShard::committed_offsets);
        let progress = coordinators.share_states.shards.survey(SHARD_PATIENCE, ShareShard::progress);
        let streams_groups = coordinators.groups.survey(SHARD_PATIENCE, GroupShard::streams_gauges);
        let (committed, progress, streams_groups) = join3(committed, progress, streams_groups).await;
        let named = |(key, start, finished): (ShareKey, _, _)| {
            let name = TopicPartition::new(metadata.image.topic_by_id(key.topic_id)?.name.clone(), key.partition);
            Some(ShareProgress { group: key.group, name, start, finished })
        };
        Self {
            committed,
            streams_groups,
            share_progress: progress.into_iter().filter_map(named).collect(),
            share_leader: share_leader.gauges(),
            replicas: replica_gauges(shared, replicas, &metadata.image),
            topics: counters.topics(),
            isr_shrinks: counters.isr_shrinks.load(Relaxed),
            isr_expands: counters.isr_expands.load(Relaxed),
            damaged_replicas: replicas.all().iter().filter(|partition| partition.is_damaged()).count(),
            offline_dirs: shared.config.log_dirs.len().saturating_sub(log_dirs.online_ids().len()),
        }
    }
}

fn replica_gauges(shared: &Shared, replicas: &Replicas, image: &Image) -> Vec<ReplicaGauges> {
    let settings = shared.settings(image);
    let mut gauges = Vec::new();
    for topic in image.topics() {
        let overrides = image.configs(&ConfigResource::topic(&topic.name));
        let min_isr = usize::try_from(settings.topic(overrides.iter()).get(MIN_INSYNC_REPLICAS)).unwrap_or(1);
        for (index, state) in topic.partitions().filter(|(_, state)| state.replicas.contains(&shared.id)) {
            let leads = state.leader == shared.id;
            let in_sync = state.isr.len();
            let all = state.replicas.len();
            gauges.push(ReplicaGauges {
                name: TopicPartition::new(topic.name.clone(), index),
                leads,
                is_under_replicated: leads && in_sync + state.adding.len() < all,
                is_under_min_isr: leads && in_sync < min_isr.min(all),
                is_at_min_isr: leads && in_sync == min_isr.min(all),
                is_reassigning: leads && state.is_reassigning(),
                log: replicas.find(Some(topic), index).ok().and_then(|partition| partition.gauges()),
            });
        }
    }
    gauges
}
