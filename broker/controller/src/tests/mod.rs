//! The controller's rules, each checked on a small cluster through requests alone.

mod brokers;
mod elections;
mod moves;
mod settings;
mod tokens;
mod topics;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::BrokerConfig;
use kraftd_metadata::{ConfigResource, Loader, Partition, bootstrap_records, feature};
use kraftd_protocol::alter_partition_request::{BrokerState, PartitionData, TopicData};
use kraftd_protocol::broker_registration_request::Feature;
use kraftd_protocol::create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::*;
use kraftd_wire::{ApiError, BrokerEpoch, ErrorCode, Instant, NodeId, Offset, Uuid};

use crate::*;

const CONTROLLER: NodeId = NodeId(9000);
const SESSION: Duration = Duration::from_secs(9);
/// The last release without eligible leader replicas.
const WITHOUT_ELR: &str = "4.0";
const WITH_ELR: &str = "4.4";

/// The metadata log, with a reader that follows it as a broker would.
#[derive(Default)]
struct Log {
    records: Vec<Bytes>,
    follower: Loader,
    kraft_version: i16,
    voters: Vec<NodeId>,
}

impl Quorum for Log {
    fn log_end_offset(&self) -> Offset {
        Offset(self.records.len() as i64)
    }

    fn kraft_version(&self) -> i16 {
        self.kraft_version
    }

    fn voters(&self) -> Vec<NodeId> {
        self.voters.clone()
    }

    fn upgrade_kraft_version(&mut self, level: i16, validate_only: bool) -> Result<(), ApiError> {
        self.kraft_version = if validate_only { self.kraft_version } else { level };
        Ok(())
    }
}

struct Cluster {
    controller: Controller,
    settings: Settings,
    log: Log,
    now: Instant,
    incarnations: u128,
}

fn ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn dir(broker: i32) -> Uuid {
    Uuid(1000 + broker as u128)
}

fn settings(file: &[(&str, &str)]) -> Settings {
    let config = BrokerConfig::from_pairs(file.iter().copied()).unwrap();
    Settings { cluster_id: "cluster".into(), node_id: CONTROLLER, config }
}

/// A topic whose one partition is on `replicas`.
fn topic_on(name: &str, replicas: &[i32], configs: &[(&str, &str)]) -> CreatableTopic {
    let assignment = CreatableReplicaAssignment { broker_ids: ids(replicas), ..Default::default() };
    let configs = configs.iter().map(|&(name, value)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
        ..Default::default()
    });
    CreatableTopic { assignments: vec![assignment], configs: configs.collect(), ..topic_of(name, -1, -1) }
}

fn topic_of(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() }
}

impl Cluster {
    /// With the unfenced brokers 1 to `brokers`.
    fn new(release: &str, brokers: i32, file: &[(&str, &str)]) -> Self {
        let bootstrap = bootstrap_records(release.parse().unwrap(), &BTreeMap::new()).unwrap();
        let settings = settings(file);
        let now = Instant::ZERO;
        let (controller, batches) =
            Controller::activate(settings.clone(), &Loader::default(), &bootstrap, 1, now).unwrap();
        let mut cluster = Self { controller, settings, log: Log::default(), now, incarnations: 0 };
        cluster.append(batches);
        (1..=brokers).for_each(|id| cluster.start(id, BrokerEpoch::NONE));
        cluster
    }

    /// Four brokers, and the topic `t`.
    fn with_topic(release: &str, replicas: &[i32], configs: &[(&str, &str)]) -> Self {
        let mut cluster = Self::new(release, 4, &[]);
        assert_eq!(cluster.create(topic_on("t", replicas, configs)), ErrorCode::NONE);
        cluster
    }

    /// Also checks that the records alone give the controller's state.
    fn append(&mut self, batches: Vec<Batch>) {
        for batch in batches {
            assert!((1..=10_000).contains(&batch.len()));
            batch.iter().for_each(|record| self.log.follower.apply(record.clone()).unwrap());
            self.log.records.extend(batch);
        }
        assert!(self.log.follower.image() == self.controller.image());
    }

    fn call<R: ControllerRequest>(&mut self, request: &R) -> R::Response {
        self.call_as("User:ANONYMOUS", request)
    }

    /// The wall clock began with the monotonic one.
    fn clocks(&self) -> kraftd_wire::Now {
        kraftd_wire::Now::default() + (self.now - Instant::ZERO)
    }

    fn call_as<R: ControllerRequest>(&mut self, principal: &str, request: &R) -> R::Response {
        let sender = crate::Sender { principal: principal.to_owned(), client_id: String::new() };
        let now = self.clocks();
        let outcome = self.controller.handle(request, R::VERSIONS.max, &sender, &mut self.log, now);
        self.append(outcome.batches);
        outcome.response
    }

    fn fail_over(&mut self) {
        let (controller, batches) =
            Controller::activate(self.settings.clone(), &self.log.follower, &[], 2, self.now).unwrap();
        self.controller = controller;
        self.append(batches);
    }

    /// Lets `duration` pass, in which only the brokers `alive` send heartbeats.
    fn pass(&mut self, duration: Duration, alive: &[i32]) {
        self.now += duration;
        alive.iter().for_each(|&id| drop(self.call(&self.heartbeat(id))));
        if self.controller.next_deadline() <= self.now {
            let batches = self.controller.handle_timeout(self.clocks());
            self.append(batches);
        }
    }

    fn registration(&mut self, id: i32) -> BrokerRegistrationRequest {
        self.incarnations += 1;
        let features = feature::ALL.iter().map(|feature| Feature {
            name: feature.name.into(),
            min_supported_version: *feature.supported.start(),
            max_supported_version: *feature.supported.end(),
            ..Default::default()
        });
        BrokerRegistrationRequest {
            broker_id: NodeId(id),
            cluster_id: "cluster".into(),
            incarnation_id: Uuid(self.incarnations),
            features: features.collect(),
            rack: None,
            log_dirs: vec![dir(id)],
            ..Default::default()
        }
    }

    fn start(&mut self, id: i32, previous_broker_epoch: BrokerEpoch) {
        let registration = BrokerRegistrationRequest { previous_broker_epoch, ..self.registration(id) };
        assert_eq!(self.call(&registration).error_code, ErrorCode::NONE);
        self.unfence(id);
    }

    /// The broker dies, and is back without its page cache once its session has expired.
    fn crash_and_start(&mut self, id: i32) {
        let others = self.controller.image().brokers().filter(|broker| broker.is_active()).map(|broker| broker.id().0);
        self.pass(SESSION, &others.filter(|&other| other != id).collect::<Vec<_>>());
        self.start(id, BrokerEpoch::NONE);
    }

    fn epoch(&self, id: i32) -> BrokerEpoch {
        self.controller.image().broker(NodeId(id)).unwrap().epoch()
    }

    fn is_fenced(&self, id: i32) -> bool {
        self.controller.image().broker(NodeId(id)).unwrap().is_fenced()
    }

    /// Of a broker that has applied the whole log.
    fn heartbeat(&self, id: i32) -> BrokerHeartbeatRequest {
        let current_metadata_offset = self.log.log_end_offset() - 1;
        BrokerHeartbeatRequest {
            broker_id: NodeId(id),
            broker_epoch: self.epoch(id),
            current_metadata_offset,
            ..Default::default()
        }
    }

    fn fence(&mut self, brokers: &[i32]) {
        for &id in brokers {
            assert!(self.call(&BrokerHeartbeatRequest { want_fence: true, ..self.heartbeat(id) }).is_fenced);
        }
    }

    fn unfence(&mut self, id: i32) {
        assert!(!self.call(&self.heartbeat(id)).is_fenced);
    }

    fn create(&mut self, topic: CreatableTopic) -> ErrorCode {
        self.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }).topics[0].error_code
    }

    fn partition(&self) -> &Partition {
        self.controller.image().partition("t", 0).unwrap()
    }

    /// Partition 0 of `t` in one line, without what is empty.
    fn state(&self) -> String {
        let Partition { leader, isr, elr, last_known_elr, adding, removing, recovering, .. } = self.partition();
        let lists = [("isr", isr), ("elr", elr), ("last", last_known_elr), ("adding", adding), ("removing", removing)];
        let lists: String =
            lists.iter().filter(|(_, ids)| !ids.is_empty()).map(|(name, ids)| format!(" {name} {ids:?}")).collect();
        format!("leader {leader}{lists}{}", if *recovering { " recovering" } else { "" })
    }

    /// What the leader of `t` would send to have this ISR.
    fn proposal(&self, isr: &[i32]) -> PartitionData {
        let members = isr.iter().map(|&id| BrokerState {
            broker_id: NodeId(id),
            broker_epoch: self.epoch(id),
            ..Default::default()
        });
        let &Partition { leader_epoch, partition_epoch, .. } = self.partition();
        PartitionData { leader_epoch, partition_epoch, new_isr_with_epochs: members.collect(), ..Default::default() }
    }

    fn propose(&mut self, sender: i32, proposal: PartitionData) -> ErrorCode {
        let topic_id = self.controller.image().topic("t").unwrap().id;
        let topics = vec![TopicData { topic_id, partitions: vec![proposal], ..Default::default() }];
        let request = AlterPartitionRequest {
            broker_id: NodeId(sender),
            broker_epoch: self.epoch(sender),
            topics,
            ..Default::default()
        };
        self.call(&request).topics[0].partitions[0].error_code
    }

    fn set_isr(&mut self, isr: &[i32]) -> ErrorCode {
        self.propose(self.partition().leader.0, self.proposal(isr))
    }

    /// `operation` is 0 to set, 1 to delete, 2 to append and 3 to subtract.
    fn edit(&mut self, resource: &ConfigResource, operation: i8, key: &str, value: &str) -> ErrorCode {
        let config = AlterableConfig {
            name: key.into(),
            config_operation: operation,
            value: Some(value.into()),
            ..Default::default()
        };
        let resources = vec![AlterConfigsResource {
            resource_type: resource.kind.0,
            resource_name: resource.name.clone(),
            configs: vec![config],
            ..Default::default()
        }];
        self.call(&IncrementalAlterConfigsRequest { resources, ..Default::default() }).responses[0].error_code
    }
}
