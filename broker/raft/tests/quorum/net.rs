//! The harness: nodes, a network that delays and drops, and the invariants, which are checked at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_log::{Disk, MemoryDisk, Storage};
use kraftd_protocol::api_versions_response::{ApiVersionsResponse, SupportedFeatureKey};
use kraftd_protocol::{AddRaftVoterRequest, RemoveRaftVoterRequest, add_raft_voter_request};
use kraftd_raft::*;
use kraftd_wire::{Endpoint, Instant, LeaderEpoch, NodeId, Now, Offset, Uuid};

pub const LISTENER: &str = "CONTROLLER";
pub const SECOND: Duration = Duration::from_secs(1);

pub fn endpoint(id: i32) -> Endpoint {
    Endpoint::new(id.to_string(), 9093)
}

pub fn metadata_dir() -> PathBuf {
    Path::new("/data").join(METADATA_DIRECTORY)
}

pub struct Node {
    pub config: RaftConfig,
    pub disk: MemoryDisk,
    pub raft: Option<Raft>,
    /// Whether it acts as Kafka 3.9 does, and takes no pre-vote.
    pub old: bool,
    /// The committed records that it has read.
    pub applied: Vec<Bytes>,
    pub snapshots_loaded: usize,
    /// Why it last stopped by itself.
    pub failure: Option<RaftError>,
    applied_to: Offset,
    life: u64,
}

#[derive(Clone, Copy)]
struct Asker {
    node: i32,
    life: u64,
    call: CallId,
}

enum Packet {
    Ask(Asker, i32, Question),
    Answer(Asker, Option<i32>, Result<Answer, Failure>),
}

pub struct Net {
    pub nodes: BTreeMap<i32, Node>,
    pub now: Now,
    pub rng: fastrand::Rng,
    /// The pairs (from, to) between which nothing passes.
    pub cut: BTreeSet<(i32, i32)>,
    pub loss: f64,
    pub max_delay_ms: u64,
    /// The longest run of committed records that any node has read.
    pub committed: Vec<Bytes>,
    pub leaders: BTreeMap<LeaderEpoch, i32>,
    packets: BTreeMap<(Instant, u64), Packet>,
    /// The requests that nodes are holding, by token. `None` is the test.
    held: BTreeMap<u64, (i32, Option<Asker>)>,
    replies: BTreeMap<u64, QuorumResponse>,
    counter: u64,
}

impl Net {
    fn empty(seed: u64) -> Self {
        Self {
            nodes: BTreeMap::new(),
            now: Now { instant: Instant::ZERO, unix_ms: 1_700_000_000_000 },
            rng: fastrand::Rng::with_seed(seed),
            cut: BTreeSet::new(),
            loss: 0.0,
            max_delay_ms: 3,
            committed: Vec::new(),
            leaders: BTreeMap::new(),
            packets: BTreeMap::new(),
            held: BTreeMap::new(),
            replies: BTreeMap::new(),
            counter: 0,
        }
    }

    /// Running nodes 1 to `voters`, of `controller.quorum.voters`.
    pub fn of_static(voters: i32, seed: u64) -> Self {
        let mut net = Self::empty(seed);
        let voter = |id| Voter::new(ReplicaKey::any_directory(NodeId(id)), [(LISTENER.into(), endpoint(id))].into());
        for id in 1..=voters {
            let config = &mut net.add(id, true).config;
            (config.static_voters, config.bootstrap_servers) = ((1..=voters).map(voter).collect(), Vec::new());
            net.start(id);
        }
        net
    }

    /// Running nodes 1 to `voters`, formatted as the initial controllers.
    pub fn of_dynamic(voters: i32, seed: u64) -> Self {
        let mut net = Self::empty(seed);
        let mut voter = |id| {
            let config = &net.add(id, true).config;
            Voter::new(config.local, config.listeners.clone())
        };
        let file = Checkpoint { voters: Some((1..=voters).map(&mut voter).collect()), records: Vec::new() }.encode(0);
        for id in 1..=voters {
            let disk = &net.node(id).disk;
            disk.create_dir_all(&metadata_dir()).unwrap();
            disk.sync_dir(Path::new("/data")).unwrap();
            disk.replace(&metadata_dir().join(SnapshotId::BOOTSTRAP.file_name()), &file).unwrap();
            net.start(id);
        }
        net
    }

    /// A stopped node with a new disk, in the place of any with that id. It finds the quorum through nodes 1 to 5.
    pub fn add(&mut self, id: i32, may_vote: bool) -> &mut Node {
        let config = RaftConfig {
            cluster_id: "cluster".into(),
            local: ReplicaKey { id: NodeId(id), directory_id: Uuid::random(&mut self.rng) },
            may_vote,
            listener_name: LISTENER.into(),
            listeners: may_vote.then(|| (LISTENER.into(), endpoint(id))).into_iter().collect(),
            static_voters: VoterSet::default(),
            bootstrap_servers: (1..=5).map(endpoint).collect(),
            auto_join: false,
            timeouts: Timeouts::default(),
            limits: Limits {
                fetch_bytes: 400,
                fetch_snapshot_bytes: 300,
                segment_bytes: 1000,
                retention_bytes: Some(0),
                ..Limits::default()
            },
        };
        let disk = MemoryDisk::new(self.rng.u64(..));
        disk.create_dir_all(Path::new("/data")).unwrap();
        disk.sync_dir(Path::new("/")).unwrap();
        let (applied, applied_to) = (Vec::new(), Offset(0));
        let node = Node {
            config,
            disk,
            raft: None,
            old: false,
            applied,
            snapshots_loaded: 0,
            failure: None,
            applied_to,
            life: 0,
        };
        self.nodes.insert(id, node);
        self.node(id)
    }

    pub fn node(&mut self, id: i32) -> &mut Node {
        self.nodes.get_mut(&id).expect("the test has added the node")
    }

    pub fn raft(&self, id: i32) -> &Raft {
        self.nodes[&id].raft.as_ref().unwrap_or_else(|| panic!("node {id} is down: {:?}", self.nodes[&id].failure))
    }

    pub fn running(&self) -> Vec<i32> {
        self.nodes.iter().filter(|(_, node)| node.raft.is_some()).map(|(id, _)| *id).collect()
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn start(&mut self, id: i32) {
        let (seed, now, life) = (self.rng.u64(..), self.now, self.next_number());
        let node = self.node(id);
        (node.applied, node.applied_to, node.life, node.failure) = (Vec::new(), Offset(0), life, None);
        let storage = Storage::new(Arc::new(node.disk.clone()), 8);
        match Raft::open(node.config.clone(), &storage, Path::new("/data"), seed, now) {
            Ok(raft) => node.raft = Some(raft),
            Err(error) => return self.fail(id, error),
        }
        self.with(id, |_, _| Ok(()));
    }

    /// Loses the process, and all that it has not synced. Its connections close.
    pub fn crash(&mut self, id: i32) {
        self.node(id).disk.crash();
        self.forget(id);
    }

    /// Loses the process, but not the page cache.
    pub fn kill(&mut self, id: i32) {
        self.node(id).disk.kill();
        self.forget(id);
    }

    fn forget(&mut self, id: i32) {
        self.node(id).raft = None;
        for (_, (_, asker)) in self.held.extract_if(.., |_, (holder, _)| *holder == id).collect::<Vec<_>>() {
            asker.into_iter().for_each(|asker| self.send(Packet::Answer(asker, Some(id), Err(Failure::Lost))));
        }
    }

    fn fail(&mut self, id: i32, error: RaftError) {
        let node = self.node(id);
        node.failure = Some(error).filter(|_| !node.disk.has_stopped());
        self.crash(id);
    }

    pub fn isolate(&mut self, id: i32) {
        self.cut.extend(self.nodes.keys().flat_map(|other| [(id, *other), (*other, id)]));
    }

    /// Does `action` on a running node, and then all that a driver does after it.
    pub fn with<T>(&mut self, id: i32, action: impl FnOnce(&mut Raft, Now) -> Result<T, RaftError>) -> Option<T> {
        let now = self.now;
        let node = self.nodes.get_mut(&id)?;
        let raft = node.raft.as_mut()?;
        let done = action(raft, now).and_then(|value| Ok((value, raft.poll_outputs(now)?)));
        match done.and_then(|done| node.apply().map(|()| done)) {
            Ok((value, outputs)) => {
                self.check_invariants(id);
                outputs.into_iter().for_each(|output| self.carry_out(id, output));
                Some(value)
            }
            Err(error) => {
                self.fail(id, error);
                None
            }
        }
    }

    fn check_invariants(&mut self, id: i32) {
        let applied = &self.nodes[&id].applied;
        let shared = applied.len().min(self.committed.len());
        assert!(applied[..shared] == self.committed[..shared], "node {id} has committed other records");
        self.committed.extend_from_slice(&applied[shared..]);
        if let Some(epoch) = self.raft(id).leading() {
            assert_eq!(*self.leaders.entry(epoch).or_insert(id), id, "epoch {epoch} has two leaders");
        }
        assert!(self.raft(id).next_deadline() >= self.now.instant, "node {id} has left a deadline behind");
    }

    fn carry_out(&mut self, id: i32, output: Output) {
        match output {
            Output::Call(call) => {
                let asker = Asker { node: id, life: self.nodes[&id].life, call: call.id };
                let key = (self.now.instant + call.timeout, self.next_number());
                self.packets.insert(key, Packet::Answer(asker, None, Err(Failure::Lost)));
                self.send(Packet::Ask(asker, call.to.host.parse().unwrap(), call.question));
            }
            Output::Reply { token, response } => match self.held.remove(&token).expect("a request is answered once") {
                (_, Some(asker)) => self.send(Packet::Answer(asker, Some(id), Ok(Answer::Quorum(response)))),
                (_, None) => drop(self.replies.insert(token, response)),
            },
            Output::ForeignPeer(_) => {}
        }
    }

    fn send(&mut self, packet: Packet) {
        let delay = Duration::from_micros(self.rng.u64(100..=self.max_delay_ms * 1000));
        let key = (self.now.instant + delay, self.next_number());
        if self.rng.f64() >= self.loss {
            self.packets.insert(key, packet);
        }
    }

    fn deliver(&mut self, packet: Packet) {
        match packet {
            Packet::Ask(asker, to, _) if self.cut.contains(&(asker.node, to)) => {}
            Packet::Answer(asker, Some(from), _) if self.cut.contains(&(from, asker.node)) => {}
            Packet::Answer(asker, _, _) if self.nodes[&asker.node].life != asker.life => {}
            Packet::Answer(asker, _, answer) => {
                self.with(asker.node, |raft, now| raft.handle_answer(asker.call, answer, now));
            }
            Packet::Ask(asker, to, question) => {
                let answer =
                    match (self.nodes.get(&to).filter(|node| node.raft.is_some() && node.config.may_vote), question) {
                        (None, _) => Err(Failure::Refused),
                        (Some(node), question) if node.old && question.min_version() > 0 => Err(Failure::Unsupported),
                        (_, Question::Quorum(request)) => {
                            self.hand_in(to, Some(asker), request);
                            return;
                        }
                        (_, Question::ApiVersions) => {
                            let kraft = SupportedFeatureKey {
                                name: "kraft.version".into(),
                                max_version: 1,
                                ..Default::default()
                            };
                            Ok(Answer::ApiVersions(ApiVersionsResponse {
                                supported_features: vec![kraft],
                                ..Default::default()
                            }))
                        }
                    };
                self.send(Packet::Answer(asker, Some(to), answer));
            }
        }
    }

    fn hand_in(&mut self, id: i32, asker: Option<Asker>, request: QuorumRequest) -> u64 {
        let token = self.next_number();
        self.held.insert(token, (id, asker));
        self.with(id, |raft, now| raft.handle_request(Caller { token, listener: LISTENER.into() }, request, now));
        token
    }

    /// Sends a request, and does not wait for its response.
    pub fn tell(&mut self, id: i32, request: impl QuorumApi) {
        self.hand_in(id, None, request.wrap());
    }

    pub fn ask<R: QuorumApi>(&mut self, id: i32, request: R) -> R::Response {
        let token = self.hand_in(id, None, request.wrap());
        self.run_until("a response", |net| net.replies.contains_key(&token));
        self.replies.remove(&token).and_then(R::unwrap_response).expect("the response is of the request's kind")
    }

    /// Does the next thing that is due by `limit`. Returns false, at `limit`, if there is none.
    fn step(&mut self, limit: Instant) -> bool {
        let timers = self.nodes.iter().filter_map(|(id, node)| Some((node.raft.as_ref()?.next_deadline(), Some(*id))));
        let next =
            timers.chain(self.packets.keys().next().map(|(at, _)| (*at, None))).min().filter(|(at, _)| *at <= limit);
        let elapsed = next.map_or(limit, |(at, _)| at) - self.now.instant;
        self.now = self.now + elapsed;
        match next {
            Some((_, Some(id))) => {
                self.with(id, |_, _| Ok(()));
            }
            Some((_, None)) => self.packets.pop_first().into_iter().for_each(|(_, packet)| self.deliver(packet)),
            None => return false,
        }
        true
    }

    pub fn run_for(&mut self, duration: Duration) {
        let limit = self.now.instant + duration;
        while self.step(limit) {}
    }

    /// Returns how much virtual time it took.
    pub fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now.instant;
        while !holds(self) {
            assert!(self.step(start + 60 * SECOND), "waited a minute for {what}: {:#?}", self.summary());
        }
        self.now.instant - start
    }

    fn summary(&self) -> Vec<String> {
        let running = |raft: &Raft| {
            let (end, committed, voters) = (raft.end_offset(), raft.high_watermark(), raft.voters());
            format!("{} in epoch {}, {committed} of {end} committed, voters {voters}", raft.role(), raft.epoch())
        };
        let line = |node: &Node| node.raft.as_ref().map_or_else(|| format!("down: {:?}", node.failure), running);
        self.nodes.iter().map(|(id, node)| format!("{id}: {}", line(node))).collect()
    }

    /// The running node that leads the latest epoch, and has committed all its log.
    pub fn leader(&self) -> Option<i32> {
        let (epoch, id) = self.leaders.last_key_value()?;
        let raft = self.nodes[id].raft.as_ref()?;
        (raft.leading() == Some(*epoch) && raft.high_watermark() == raft.end_offset()).then_some(*id)
    }

    /// Waits until every running node that is not cut off follows the leader and has all its records.
    pub fn settle(&mut self) -> i32 {
        self.run_until("all to follow one leader", |net| {
            net.leader().is_some_and(|leader| {
                net.running().into_iter().filter(|id| !net.cut.contains(&(*id, leader))).all(|id| {
                    let follows = net.raft(id).leader().map(|(id, _)| id) == Some(NodeId(leader));
                    follows && net.raft(id).high_watermark() == net.raft(leader).end_offset()
                })
            }) && net.leader().is_some_and(|leader| !net.cut.contains(&(leader, leader)))
        });
        self.leader().expect("it was waited for")
    }

    pub fn others(&self, id: i32) -> Vec<i32> {
        self.nodes.keys().copied().filter(|other| *other != id).collect()
    }

    /// Appends a record that is like no other, if node `id` leads.
    pub fn append(&mut self, id: i32) -> Bytes {
        let record = Bytes::from(format!("record {}", self.next_number()));
        self.with(id, |raft, now| raft.append(raft.epoch(), std::slice::from_ref(&record), now));
        record
    }

    pub fn commit(&mut self, records: usize) {
        let leader = self.settle();
        (0..records).for_each(|_| drop(self.append(leader)));
        self.settle();
    }

    /// Has node `id` write a snapshot of what it has read, and trim its log.
    pub fn snapshot(&mut self, id: i32) {
        let (records, end) = (self.nodes[&id].applied.clone(), self.nodes[&id].applied_to);
        self.with(id, |raft, now| match raft.begin_snapshot(end, now.unix_ms) {
            Some(writer) => {
                let id = writer.write(records).map_err(|source| RaftError::Io { path: metadata_dir(), source })?;
                raft.handle_snapshot_written(id, now)
            }
            None => Ok(()),
        });
    }

    pub fn addition(&self, id: i32) -> AddRaftVoterRequest {
        let at = endpoint(id);
        AddRaftVoterRequest {
            cluster_id: None,
            timeout_ms: 5000,
            voter_id: NodeId(id),
            voter_directory_id: self.nodes[&id].config.local.directory_id,
            listeners: vec![add_raft_voter_request::Listener {
                name: LISTENER.into(),
                host: at.host,
                port: at.port,
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    pub fn removal(&self, id: i32) -> RemoveRaftVoterRequest {
        let voter_directory_id = self.nodes[&id].config.local.directory_id;
        RemoveRaftVoterRequest { cluster_id: None, voter_id: NodeId(id), voter_directory_id, ..Default::default() }
    }

    pub fn voter_ids(&self, id: i32) -> Vec<i32> {
        self.raft(id).voters().ids().map(|id| id.0).collect()
    }
}

impl Node {
    fn apply(&mut self) -> Result<(), RaftError> {
        let Some(raft) = &self.raft else { return Ok(()) };
        while let Some(committed) = raft.read_committed(self.applied_to)? {
            match committed {
                Committed::Snapshot(id, mut reader) => {
                    (self.applied, self.applied_to) = (Vec::new(), id.end_offset);
                    let unreadable = |source| RaftError::Snapshot { path: id.file_name().into(), source };
                    while let Some(records) = reader.next_batch().map_err(unreadable)? {
                        self.applied.extend(records);
                    }
                    self.snapshots_loaded += 1;
                }
                Committed::Batches(batches) => batches.into_iter().for_each(|batch| {
                    self.applied.extend(batch.records);
                    self.applied_to = batch.end_offset;
                }),
            }
        }
        Ok(())
    }

    pub fn files(&self) -> Vec<String> {
        self.disk.list(&metadata_dir()).unwrap().into_iter().map(|entry| entry.name).collect()
    }
}
