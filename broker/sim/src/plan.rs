//! What a seed picks before anything runs: the cluster, its settings and its topics.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use kraftd_config::{NodeConfig, Properties};
use kraftd_wire::{NodeId, TopicPartition};

use crate::disk::DATA_ROOT;
use crate::network::endpoint;
use crate::volumes::METADATA_ROOT;

pub(crate) const BROKER_PORT: u16 = 9092;
pub(crate) const CONTROLLER_PORT: u16 = 9090;
pub(crate) const BROKER_LISTENER: &str = "PLAINTEXT";
pub(crate) const CONTROLLER_LISTENER: &str = "CONTROLLER";
/// A pass every eight seconds.
const SCRUB_BYTES_PER_SECOND: u64 = 512 << 20;
pub(crate) const GROUP_SESSION_TIMEOUT_MS: i32 = 6000;
pub(crate) const SHARE_LOCK_DURATION: Duration = Duration::from_secs(2);
pub(crate) const SHARE_DELIVERY_LIMIT: i16 = 3;
/// One seed in so many has a share group, if its release has them.
const SHARE_EVERY: u64 = 5;
/// One seed in so many fills disks, in place of the random faults.
const FULL_DISKS_EVERY: u64 = 32;
/// One seed in so many has a streams group, if its release has them.
const STREAMS_EVERY: u64 = 7;
/// Two seeds in so many tier their topics, if their disks do not fill.
const TIERING_EVERY: u64 = 9;
/// The compacted topic.
pub(crate) const TABLE: &str = "table";
/// The topic that keeps its records for seconds.
pub(crate) const BRIEF: &str = "brief";
/// The machines that clients run on.
pub(crate) const CLIENT_MACHINES: [NodeId; 3] = [NodeId(100), NodeId(101), NodeId(102)];

/// What goes wrong during a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    /// Faults of every kind, overlapping, within Kafka's fault bounds.
    Random,
    /// Data I/O stands still on every broker, and nothing else happens. No broker may be fenced, and the quorum may
    /// hold no election.
    DataStall,
    /// One broker's disks fill, and then those of all nodes. Nothing else happens but a restart.
    FullDisks,
}

/// Something that an administrator does to a running cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    Reassign,
    MoveDirectory,
    DeleteRecords,
    RecreateTopic,
    ChangeVoters,
}

/// How a consumer takes part in its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    /// That of KIP-848.
    Consumer,
}

/// How the compacted topic is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Compaction {
    pub delete_retention_ms: u64,
    /// When its policy becomes `delete`.
    pub ends_after: Option<Duration>,
}

/// A fault outside Kafka's bounds, planted to show that the checks catch it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Sabotage {
    /// Disks report the syncs of log segments as done, and do nothing.
    LyingDisks,
    /// Replicas outside the ISR may be elected, and one replica is enough for a write.
    UncleanElections,
    /// Producers retry without a producer id.
    NoIdempotence,
    /// The data stall stops the control lane too.
    SharedLanes,
}

/// Everything that decides a run.
#[derive(Debug, Clone)]
pub struct Plan {
    pub seed: u64,
    pub brokers: Vec<NodeId>,
    /// The first brokers in combined mode, or else nodes of their own.
    pub controllers: Vec<NodeId>,
    /// The release that the cluster is formatted for, if not the latest.
    pub release: Option<&'static str>,
    /// Whether every write is synced before it counts (`flush.messages=1`).
    pub synced_writes: bool,
    /// Whether that is set only on the users' topics, and not on the brokers.
    pub syncs_by_topic: bool,
    /// Whether sessions and replica lag time out sooner than Kafka's defaults, so that more happens in a minute.
    pub short_timeouts: bool,
    pub settings: BTreeMap<&'static str, String>,
    /// The number of partitions of each topic.
    pub topics: BTreeMap<String, i32>,
    /// Whether there is a compacted topic too.
    pub table: Option<Compaction>,
    /// Whether there is a topic whose records expire within seconds.
    pub has_brief_topic: bool,
    /// Whether the topics keep only their last second on the brokers, and the rest in a store.
    pub is_tiered: bool,
    /// How many transactional producers there are.
    pub transactors: usize,
    /// How many members one share group has.
    pub sharers: usize,
    pub commits_offsets: bool,
    /// The members of one consumer group.
    pub members: Vec<Protocol>,
    /// How many members one streams group has.
    pub streamers: usize,
    /// Whether the quorum is dynamic before the faults begin, so that a voter may lose its disk.
    pub wipes_voters: bool,
    /// What the administrator does.
    pub chores: Vec<Chore>,
    /// Whether damaged files and failing disks are the commonest faults.
    pub has_bad_disks: bool,
    /// Whether a bit may flip in the metadata log of a stopped voter.
    pub damages_metadata: bool,
    /// Whether the nodes know late retries, as they do by default.
    pub late_retries: bool,
    pub faults: Faults,
    /// How long the faults go on.
    pub duration: Duration,
    pub sabotage: Option<Sabotage>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed).fork();
        let ids = |range: std::ops::Range<i32>| range.map(NodeId).collect::<Vec<_>>();
        let (brokers, controllers) = match rng.u8(..10) {
            0..4 => (ids(0..3), ids(0..3)),
            4 => (ids(0..4), ids(0..3)),
            5 => (ids(0..5), ids(0..3)),
            6 => (ids(0..5), ids(0..5)),
            7 => (ids(0..4), ids(90..91)),
            _ => (ids(0..3), ids(90..93)),
        };
        let log_dirs = (0..rng.u8(1..=2)).map(|index| format!("{DATA_ROOT}/{index}")).collect::<Vec<_>>();
        let settings = [
            ("metadata.log.dir", pick(rng, &[METADATA_ROOT, &log_dirs[0]]).to_owned()),
            ("log.dirs", log_dirs.join(",")),
            ("metadata.log.max.record.bytes.between.snapshots", pick(rng, &[1000, 4000]).to_string()),
            ("metadata.max.retention.bytes", pick(rng, &[1, 4000]).to_string()),
            ("controller.quorum.fetch.snapshot.max.bytes", pick(rng, &[500, 1 << 20]).to_string()),
            ("metadata.log.segment.ms", pick(rng, &[1000, 5000]).to_string()),
            ("log.roll.ms", pick(rng, &[2000, 10_000, 600_000]).to_string()),
            ("log.index.interval.bytes", pick(rng, &[100, 4096]).to_string()),
            ("replica.fetch.max.bytes", pick(rng, &[300, 1 << 20]).to_string()),
            ("leader.imbalance.check.interval.seconds", pick(rng, &[5, 300]).to_string()),
            ("log.flush.offset.checkpoint.interval.ms", pick(rng, &[3000, 60_000]).to_string()),
            ("log.retention.check.interval.ms", pick(rng, &[3000, 300_000]).to_string()),
            ("log.cleaner.backoff.ms", pick(rng, &[2000, 15_000]).to_string()),
            ("group.initial.rebalance.delay.ms", pick(rng, &[0, 1000]).to_string()),
            ("group.consumer.session.timeout.ms", GROUP_SESSION_TIMEOUT_MS.to_string()),
            ("group.consumer.min.session.timeout.ms", GROUP_SESSION_TIMEOUT_MS.to_string()),
            ("group.streams.session.timeout.ms", GROUP_SESSION_TIMEOUT_MS.to_string()),
            ("group.streams.num.standby.replicas", "1".to_owned()),
        ];
        let transactors = pick(rng, &[0, 0, 1, 2]);
        let release = pick(rng, &[None, None, None, Some("3.9")]);
        let protocols = [Protocol::Classic, if release.is_none() { Protocol::Consumer } else { Protocol::Classic }];
        let members = (0..pick(rng, &[0, 0, 0, 0, 2, 3])).map(|_| pick(rng, &protocols)).collect();
        let wipes_voters = controllers.len() > 1 && rng.u8(..4) == 0;
        let keeps_voters = controllers.len() > 1 && !wipes_voters;
        let chores = [
            (Chore::Reassign, true),
            (Chore::MoveDirectory, log_dirs.len() > 1),
            // Atomicity is checked on whole logs.
            (Chore::DeleteRecords, transactors == 0),
            (Chore::RecreateTopic, true),
            // Removing one voter while another has lost its disk would leave no majority.
            (Chore::ChangeVoters, keeps_voters),
        ];
        let plan = Self {
            seed,
            brokers,
            controllers,
            release,
            synced_writes: rng.u8(..4) == 0,
            syncs_by_topic: seed.is_multiple_of(2),
            short_timeouts: rng.u8(..4) != 0,
            settings: settings.into(),
            topics: (0..rng.u8(1..=2)).map(|index| (format!("topic{index}"), rng.i32(1..=2))).collect(),
            table: None,
            has_brief_topic: false,
            is_tiered: false,
            transactors,
            sharers: if release.is_none() && seed % SHARE_EVERY == 1 { 2 + (seed % 2) as usize } else { 0 },
            commits_offsets: rng.bool(),
            members,
            streamers: if release.is_none() && seed % STREAMS_EVERY == 2 { 2 + (seed % 2) as usize } else { 0 },
            wipes_voters,
            chores: chores.into_iter().filter(|(_, fits)| *fits && rng.u8(..3) == 0).map(|(chore, _)| chore).collect(),
            has_bad_disks: false,
            damages_metadata: false,
            late_retries: false,
            faults: Faults::Random,
            duration: Duration::from_secs(60),
            sabotage: None,
        };
        let damages_metadata = keeps_voters && !plan.chores.contains(&Chore::ChangeVoters) && rng.u8(..4) == 0;
        let has_bad_disks = plan.has_eligible_leader_replicas() && !plan.synced_writes && rng.bool();
        let plan = Self { damages_metadata, has_bad_disks, late_retries: rng.bool(), ..plan };
        if seed % FULL_DISKS_EVERY == FULL_DISKS_EVERY - 1 {
            plan.with_full_disks()
        } else if seed % TIERING_EVERY < 2 {
            plan.with_short_retentions(rng).with_tiering()
        } else {
            plan.with_short_retentions(rng)
        }
    }

    /// The same run, with its topics tiered.
    pub fn with_tiering(mut self) -> Self {
        let rng = &mut Rng::with_seed(!self.seed).fork();
        self.is_tiered = true;
        let settings = [
            ("remote.log.storage.system.enable", "true"),
            ("remote.log.storage.manager.class.name", "io.aiven.kafka.tieredstorage.RemoteStorageManager"),
            ("rsm.config.storage.backend.class", "io.aiven.kafka.tieredstorage.storage.filesystem.FileSystemStorage"),
            ("rsm.config.storage.root", "/bucket"),
            ("rsm.config.chunk.size", pick(rng, &["500", "4194304"])),
            ("rsm.config.compression.enabled", pick(rng, &["false", "false", "true"])),
            ("rlmm.config.remote.log.metadata.topic.num.partitions", pick(rng, &["1", "2"])),
            ("remote.log.manager.task.interval.ms", "500"),
            ("follower.fetch.last.tiered.offset.enable", pick(rng, &["false", "true"])),
            ("log.retention.check.interval.ms", "1000"),
        ];
        self.settings.extend(settings.map(|(name, value)| (name, value.to_owned())));
        self
    }

    /// At Kafka's own timeouts, so that no follower leaves an ISR in time merely by lagging.
    fn with_full_disks(mut self) -> Self {
        self.faults = Faults::FullDisks;
        self.short_timeouts = false;
        // A full disk takes no new replica, and a voter that has been removed is not ready.
        self.chores.retain(|chore| matches!(chore, Chore::MoveDirectory | Chore::DeleteRecords));
        self
    }

    /// Some runs have a topic that loses records while a replica is away. It takes the place of another, to cost no more.
    fn with_short_retentions(mut self, rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0..3 => {
                let ends_after = (rng.u8(..4) == 0).then(|| Duration::from_secs(rng.u64(10..50)));
                self.table = Some(Compaction { delete_retention_ms: pick(rng, &[100, 3000]), ends_after });
                self.settings.insert("log.cleaner.backoff.ms", "2000".to_owned());
            }
            3 => {
                self.has_brief_topic = true;
                self.settings.insert("log.retention.check.interval.ms", "3000".to_owned());
            }
            _ => return self,
        }
        self.topics = [("topic0".to_owned(), 1)].into();
        self
    }

    /// The seed's cluster at Kafka's own timeouts, with data I/O stalled for 30 seconds.
    pub fn data_stall(seed: u64) -> Self {
        let mut plan = Self { faults: Faults::DataStall, duration: Duration::from_secs(30), ..Self::new(seed) };
        plan.short_timeouts = false;
        // A leader that is removed from the quorum resigns.
        plan.chores.retain(|chore| *chore != Chore::ChangeVoters);
        plan
    }

    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        let dedicated = self.controllers.iter().filter(|id| !self.brokers.contains(id));
        self.brokers.iter().chain(dedicated).copied().collect()
    }

    pub(crate) fn partitions(&self) -> Vec<TopicPartition> {
        let topics = self.topics.iter();
        topics.flat_map(|(name, count)| (0..*count).map(|index| TopicPartition::new(name.as_str(), index))).collect()
    }

    /// The topics that do not keep every record. Each has one partition.
    pub(crate) fn topics_that_shrink(&self) -> Vec<&'static str> {
        [self.table.map(|_| TABLE), self.has_brief_topic.then_some(BRIEF)].into_iter().flatten().collect()
    }

    /// The partitions of both kinds of topic.
    pub(crate) fn stored_partitions(&self) -> Vec<TopicPartition> {
        let others = self.topics_that_shrink().into_iter().map(|topic| TopicPartition::new(topic, 0));
        self.partitions().into_iter().chain(others).collect()
    }

    /// The settings that make a topic shrink, on the brokers or altogether.
    pub(crate) fn retention_of(&self, topic: &str) -> Vec<(&'static str, String)> {
        let rolls = ("segment.ms", "1500".to_owned());
        let mut settings = match (topic, self.table) {
            (TABLE, Some(compaction)) => vec![
                rolls,
                ("cleanup.policy", "compact".to_owned()),
                ("min.cleanable.dirty.ratio", "0.01".to_owned()),
                ("delete.retention.ms", compaction.delete_retention_ms.to_string()),
            ],
            (BRIEF, _) => vec![rolls, ("retention.ms", "4000".to_owned())],
            _ if self.is_tiered => vec![rolls],
            _ => Vec::new(),
        };
        if self.is_tiered && topic != TABLE {
            settings.extend([("remote.storage.enable", "true".to_owned()), ("local.retention.ms", "1000".to_owned())]);
        }
        settings
    }

    pub(crate) fn has_eligible_leader_replicas(&self) -> bool {
        self.release.is_none()
    }

    pub(crate) fn config(&self, node: NodeId) -> NodeConfig {
        let mut file: Properties = self.settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
        let roles = [
            (&self.brokers, "broker", BROKER_LISTENER, BROKER_PORT),
            (&self.controllers, "controller", CONTROLLER_LISTENER, CONTROLLER_PORT),
        ];
        let (roles, listeners): (Vec<_>, Vec<_>) = (roles.into_iter().filter(|(members, ..)| members.contains(&node)))
            .map(|(_, role, listener, port)| (role, format!("{listener}://{}", endpoint(node, port))))
            .unzip();
        let voters: Vec<_> =
            self.controllers.iter().map(|id| format!("{id}@{}", endpoint(*id, CONTROLLER_PORT))).collect();
        file.set("node.id", node.to_string());
        file.set("process.roles", roles.join(","));
        file.set("listeners", listeners.join(","));
        file.set("controller.listener.names", CONTROLLER_LISTENER);
        file.set("controller.quorum.voters", voters.join(","));
        for (key, value) in self.common_settings() {
            file.set(key, value);
        }
        file.set("group.share.record.lock.duration.ms", SHARE_LOCK_DURATION.as_millis().to_string());
        file.set("group.share.delivery.count.limit", SHARE_DELIVERY_LIMIT.to_string());
        let config = NodeConfig::new(&file, "localhost").expect("the simulator writes valid settings");
        NodeConfig { scrub_bytes_per_second: SCRUB_BYTES_PER_SECOND, late_retries: self.late_retries, ..config }
    }

    fn common_settings(&self) -> Vec<(&'static str, &'static str)> {
        let mut settings = vec![
            ("min.insync.replicas", "2"),
            ("auto.create.topics.enable", "false"),
            ("offsets.topic.num.partitions", "1"),
            ("transaction.state.log.num.partitions", "1"),
            ("share.coordinator.state.topic.num.partitions", "1"),
            ("share.coordinator.state.topic.prune.interval.ms", "7000"),
            ("share.coordinator.snapshot.update.records.per.snapshot", "20"),
            ("group.share.min.record.lock.duration.ms", "1000"),
            ("group.share.partition.max.record.locks", "100"),
            // Overlapping faults can keep the quorum away for longer than the default minute.
            ("initial.broker.registration.timeout.ms", "600000"),
        ];
        if self.synced_writes && !self.syncs_by_topic {
            settings.push(("log.flush.interval.messages", "1"));
        }
        if self.short_timeouts {
            settings.push(("broker.session.timeout.ms", "3000"));
            settings.push(("broker.heartbeat.interval.ms", "700"));
            settings.push(("replica.lag.time.max.ms", "2500"));
        }
        if self.sabotage == Some(Sabotage::UncleanElections) {
            settings.extend([("unclean.leader.election.enable", "true"), ("min.insync.replicas", "1")]);
        }
        settings
    }
}
