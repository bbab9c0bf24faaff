//! What brokers ask of the controller. The test plays the brokers, so each case has a cluster of its own.

use std::collections::BTreeMap;
use std::fmt::Debug;

use kraftd_e2e::{Client, Cluster, Engine, Port, Roles, eventually};
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::alter_partition_request::{self as alter, BrokerState};
use kraftd_protocol::assign_replicas_to_dirs_request as assign;
use kraftd_protocol::broker_registration_request::{Feature, Listener};
use kraftd_protocol::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use kraftd_protocol::create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::describe_topic_partitions_request::TopicRequest;
use kraftd_protocol::describe_topic_partitions_response::DescribeTopicPartitionsResponsePartition as Described;
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_protocol::list_partition_reassignments_response::OngoingTopicReassignment;
use kraftd_protocol::*;
use kraftd_wire::{BrokerEpoch, ErrorCode, NodeId, Offset, Uuid};

use super::configs::{GROUP, SET, TOPIC, await_value, incremental};

/// So that a played broker is fenced only when a case says so.
const ENDLESS_SESSION_MS: u32 = 3_600_000;
const REAL: NodeId = NodeId(1);
const PLAYED: [NodeId; 4] = [NodeId(11), NodeId(12), NodeId(13), NodeId(14)];

/// One real node, the brokers that the test plays, and the topic `t` with one partition on three of those.
struct Stage {
    cluster: Cluster,
    controller: Client,
    broker: Client,
    /// Where the played brokers say that they listen. Nothing does.
    port: Port,
    epochs: BTreeMap<NodeId, BrokerEpoch>,
    topic_id: Uuid,
    partition_epoch: i32,
    transcript: Vec<String>,
}

/// Fails at the first line in which the two engines' transcripts differ.
fn compare_on_stage(release: &str, session_ms: u32, play: impl Fn(&mut Stage)) {
    let [expected, actual] = [Engine::ApacheKafka, Engine::Kraftd].map(|engine| {
        let node = Cluster::of(1, engine, Roles::Combined).set("broker.session.timeout.ms", session_ms);
        let mut stage = Stage::new(node.format_with(["--release-version", release]).start());
        play(&mut stage);
        stage.transcript
    });
    for (line, (from_kafka, from_kraftd)) in expected.iter().zip(&actual).enumerate() {
        assert_eq!(from_kafka, from_kraftd, "after:\n{}", expected[line.saturating_sub(6)..line].join("\n"));
    }
    assert_eq!(expected.len(), actual.len());
}

fn dir(broker: NodeId) -> Uuid {
    Uuid(1000 + u128::from(broker.0.unsigned_abs()))
}

impl Stage {
    fn new(cluster: Cluster) -> Self {
        let (controller, broker, port) = (cluster.connect_controller(REAL), cluster.connect(REAL), Port::claim());
        let (epochs, topic_id, partition_epoch, transcript) = Default::default();
        let mut stage = Self { cluster, controller, broker, port, epochs, topic_id, partition_epoch, transcript };
        for id in PLAYED {
            stage.start(id, 1, BrokerEpoch::NONE);
        }
        let assignments = vec![CreatableReplicaAssignment { broker_ids: PLAYED[..3].to_vec(), ..Default::default() }];
        let configs = vec![CreatableTopicConfig {
            name: "min.insync.replicas".into(),
            value: Some("2".into()),
            ..Default::default()
        }];
        let topic = CreatableTopic {
            name: "t".into(),
            num_partitions: -1,
            replication_factor: -1,
            assignments,
            configs,
            ..Default::default()
        };
        stage.topic_id =
            stage.controller.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }).topics[0]
                .topic_id;
        stage
    }

    fn note(&mut self, what: &str, value: impl Debug) {
        self.transcript.push(format!("{what}: {value:?}"));
    }

    fn registration(&self, broker_id: NodeId, incarnation: u128) -> BrokerRegistrationRequest {
        let names = ["metadata", "kraft", "transaction", "group", "eligible.leader.replicas", "share", "streams"];
        let features = names.map(|name| Feature {
            name: format!("{name}.version"),
            max_supported_version: 33,
            ..Default::default()
        });
        let listener = Listener {
            name: "PLAINTEXT".into(),
            host: "127.0.0.1".into(),
            port: self.port.number(),
            ..Default::default()
        };
        BrokerRegistrationRequest {
            broker_id,
            cluster_id: self.cluster.id().into(),
            incarnation_id: Uuid(incarnation),
            listeners: vec![listener],
            features: features.into(),
            log_dirs: vec![dir(broker_id)],
            ..Default::default()
        }
    }

    /// Waits out the session of an earlier incarnation, so the other played brokers must be fenced.
    fn start(&mut self, id: NodeId, incarnation: u128, previous_broker_epoch: BrokerEpoch) {
        let request = BrokerRegistrationRequest { previous_broker_epoch, ..self.registration(id, incarnation) };
        let epoch = eventually("the broker registers", || self.controller.call(&request).broker_epoch.known());
        self.epochs.insert(id, epoch);
        self.set_fenced(id, false);
    }

    fn heartbeat(&self, broker_id: NodeId) -> BrokerHeartbeatRequest {
        let (broker_epoch, current_metadata_offset) = (self.epochs[&broker_id], Offset(1 << 40));
        BrokerHeartbeatRequest { broker_id, broker_epoch, current_metadata_offset, ..Default::default() }
    }

    fn set_fenced(&mut self, id: NodeId, want_fence: bool) {
        let answer = self.controller.call(&BrokerHeartbeatRequest { want_fence, ..self.heartbeat(id) });
        self.note(&format!("broker {id} wants fencing: {want_fence}"), answer.is_fenced);
    }

    /// Records the partition, once the real broker has applied all that the controller has written.
    fn look(&mut self) -> Described {
        let (key, mark) = ("consumer.session.timeout.ms", (45_001 + self.transcript.len()).to_string());
        self.controller.call(&incremental((GROUP, "mark"), &[(SET, key, Some(&mark))]));
        await_value(&mut self.broker, (GROUP, "mark"), key, &mark);
        let topics = vec![TopicRequest { name: "t".into(), ..Default::default() }];
        let mut described = self.broker.call(&DescribeTopicPartitionsRequest { topics, ..Default::default() });
        let mut partition = described.topics.remove(0).partitions.remove(0);
        // Apache Kafka goes on listing a replica that a reassignment has removed, and whose log is deleted.
        partition
            .eligible_leader_replicas
            .iter_mut()
            .for_each(|elr| elr.retain(|id| partition.replica_nodes.contains(id)));
        self.note("partition", &partition);
        partition
    }

    fn proposal(&self, now: &Described, isr: &[NodeId]) -> alter::PartitionData {
        let members = isr.iter().map(|&broker_id| BrokerState {
            broker_id,
            broker_epoch: self.epochs[&broker_id],
            ..Default::default()
        });
        alter::PartitionData {
            leader_epoch: now.leader_epoch,
            partition_epoch: self.partition_epoch,
            new_isr: isr.to_vec(),
            new_isr_with_epochs: members.collect(),
            ..Default::default()
        }
    }

    fn request_for(&self, broker_id: NodeId, proposal: alter::PartitionData) -> AlterPartitionRequest {
        let topics =
            vec![alter::TopicData { topic_id: self.topic_id, partitions: vec![proposal], ..Default::default() }];
        AlterPartitionRequest { broker_id, broker_epoch: self.epochs[&broker_id], topics, ..Default::default() }
    }

    fn propose(&mut self, version: i16, broker_id: NodeId, proposal: alter::PartitionData) -> ErrorCode {
        let request = self.request_for(broker_id, proposal);
        let answer = self.controller.call_at(version, &request).topics.remove(0).partitions.remove(0);
        self.note("AlterPartition", &answer);
        answer.error_code
    }

    /// No client can see the partition epoch, so this counts up to it.
    fn set_isr(&mut self, now: &Described, isr: &[NodeId]) {
        self.note("the leader proposes", isr);
        while self.propose(3, now.leader_id, self.proposal(now, isr)) == ErrorCode::INVALID_UPDATE_VERSION {
            self.partition_epoch += 1;
        }
    }

    fn reassign(&mut self, replicas: Option<Vec<NodeId>>) {
        let what = format!("reassign to {replicas:?}");
        let partitions = vec![ReassignablePartition { replicas, ..Default::default() }];
        let topics = vec![ReassignableTopic { name: "t".into(), partitions, ..Default::default() }];
        let answer = self.controller.call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() });
        self.note(&what, answer.responses[0].partitions[0].error_code);
    }

    fn moves(&mut self) -> Vec<OngoingTopicReassignment> {
        let moves = self.controller.call(&ListPartitionReassignmentsRequest::default()).topics;
        self.note("moves", &moves);
        moves
    }

    fn elect(&mut self, election_type: i8) {
        let topic_partitions =
            Some(vec![TopicPartitions { topic: "t".into(), partitions: vec![0], ..Default::default() }]);
        let answer =
            self.controller.call(&ElectLeadersRequest { election_type, topic_partitions, ..Default::default() });
        self.note(
            &format!("election of type {election_type}"),
            answer.replica_election_results[0].partition_result[0].error_code,
        );
    }

    fn random_step(&mut self, rng: &mut fastrand::Rng) {
        let now = self.look();
        let moves = self.moves();
        let id = PLAYED[rng.usize(..PLAYED.len())];
        let mut others: Vec<_> = now.isr_nodes.iter().copied().filter(|&other| other != id).collect();
        match (rng.u8(..14), now.leader_id.known()) {
            (0..=2, _) => self.set_fenced(id, true),
            (3, Some(_)) => self.set_isr(&now, &others),
            (4..=7, Some(_)) => {
                others.push(id);
                self.set_isr(&now, &others);
            }
            (8, _) => self.elect(rng.i8(0..=1)),
            (9, _) if moves.is_empty() => {
                let mut replicas = PLAYED.to_vec();
                rng.shuffle(&mut replicas);
                self.reassign(Some(replicas[..rng.usize(2..=3)].to_vec()));
            }
            (9, _) => self.reassign(None),
            _ => self.set_fenced(id, false),
        }
    }
}

fn random_history(release: &str, seed: u64, steps: usize) {
    compare_on_stage(release, ENDLESS_SESSION_MS, |stage| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..steps).for_each(|_| stage.random_step(&mut rng));
    });
}

#[test]
fn a_random_history_gives_the_same_leaders_isrs_and_elrs() {
    random_history("4.4", 1, 60);
}

#[test]
fn good_and_bad_requests_of_brokers() {
    compare_on_stage("4.4", ENDLESS_SESSION_MS, |stage| {
        registrations(stage);
        heartbeats_and_producer_ids(stage);
        isr_changes(stage);
        directory_assignments(stage);
        unregistrations(stage);
    });
}

#[test]
fn requests_during_a_reassignment() {
    compare_on_stage("4.4", ENDLESS_SESSION_MS, |stage| {
        let [a, b, c, d] = PLAYED;
        stage.reassign(Some(vec![a, b, d]));
        for replicas in [&PLAYED[..3], &PLAYED] {
            let assignment = CreatePartitionsAssignment { broker_ids: replicas.into(), ..Default::default() };
            let topic = CreatePartitionsTopic {
                name: "t".into(),
                count: 2,
                assignments: Some(vec![assignment]),
                ..Default::default()
            };
            let answer = stage.controller.call(&CreatePartitionsRequest {
                topics: vec![topic],
                validate_only: true,
                timeout_ms: 30_000,
                ..Default::default()
            });
            stage.note("CreatePartitions", answer.results[0].error_code);
        }
        for target in [Some(vec![a, b, d]), Some(vec![a, d, c]), None, None] {
            stage.reassign(target);
            stage.look();
            stage.moves();
        }
    });
}

/// Not beside the other cases of configs, since Apache Kafka's controller resigns over it.
#[test]
fn an_operation_on_a_config_that_does_not_exist() {
    compare_on_stage("4.4", ENDLESS_SESSION_MS, |stage| {
        let answer = stage.broker.call(&incremental((TOPIC, "t"), &[(9, "retention.ms", Some("1"))]));
        let codes: Vec<_> = answer.responses.iter().map(|response| response.error_code).collect();
        stage.note("IncrementalAlterConfigs", &codes);
    });
}

/// On a stage of its own, since Apache Kafka's controller resigns over it.
#[test]
fn a_leader_recovery_state_that_does_not_exist() {
    compare_on_stage("4.4", ENDLESS_SESSION_MS, |stage| {
        let now = stage.look();
        let proposal = alter::PartitionData { leader_recovery_state: 9, ..stage.proposal(&now, &now.isr_nodes) };
        let request = stage.request_for(now.leader_id, proposal);
        let answer = stage.controller.call(&request);
        stage.note("AlterPartition", &answer);
    });
}

fn registrations(stage: &mut Stage) {
    let spoilers: [fn(&mut BrokerRegistrationRequest); 10] = [
        |it| it.broker_id = PLAYED[0],
        |it| it.cluster_id = "another".into(),
        |it| it.is_migrating_zk_broker = true,
        |it| it.log_dirs.clear(),
        |it| it.log_dirs.push(dir(PLAYED[0])),
        |it| it.log_dirs.push(Uuid::DIRECTORY_LOST),
        |it| it.features.clear(),
        |it| it.features.truncate(1),
        |it| it.features[0].max_supported_version = 32,
        |_| {},
    ];
    for (spoil, version) in spoilers.into_iter().flat_map(|spoil| [(spoil, 0), (spoil, 4)]) {
        let mut request = stage.registration(NodeId(20), 2);
        spoil(&mut request);
        let answer = stage.controller.call_at(version, &request);
        stage.note("registration", (answer.error_code, answer.broker_epoch.known().is_some()));
    }
}

fn heartbeats_and_producer_ids(stage: &mut Stage) {
    let good = stage.heartbeat(PLAYED[3]);
    let heartbeats = [
        BrokerHeartbeatRequest { broker_id: NodeId(77), ..good.clone() },
        BrokerHeartbeatRequest { broker_epoch: BrokerEpoch(0), ..good.clone() },
        BrokerHeartbeatRequest { want_shut_down: true, ..good.clone() },
        BrokerHeartbeatRequest { current_metadata_offset: Offset(0), ..good.clone() },
        good,
    ];
    for (request, version) in heartbeats.iter().flat_map(|request| [(request, 0), (request, 2)]) {
        let answer = stage.controller.call_at(version, request);
        stage.note("heartbeat", answer);
        let BrokerHeartbeatRequest { broker_id, broker_epoch, .. } = *request;
        let block =
            stage.controller.call(&AllocateProducerIdsRequest { broker_id, broker_epoch, ..Default::default() });
        stage.note("producer ids", (block.error_code, block.producer_id_len));
    }
}

fn isr_changes(stage: &mut Stage) {
    stage.set_fenced(PLAYED[0], true);
    stage.partition_epoch = 1;
    let now = stage.look();
    let spoilers: [fn(&mut alter::PartitionData); 9] = [
        |it| it.partition_index = 1,
        |it| it.leader_epoch.0 += 1,
        |it| it.leader_epoch.0 -= 1,
        |it| it.partition_epoch += 1,
        |it| it.partition_epoch -= 1,
        |it| it.leader_recovery_state = 1,
        |it| it.new_isr_with_epochs[1].broker_epoch = BrokerEpoch(0),
        |it| it.new_isr_with_epochs[1].broker_epoch = BrokerEpoch::NONE,
        |_| {},
    ];
    for version in [2, 3] {
        for spoil in spoilers {
            let mut proposal = stage.proposal(&now, &now.isr_nodes);
            spoil(&mut proposal);
            stage.propose(version, now.leader_id, proposal);
        }
        for isr in [&[][..], &PLAYED[2..3], &PLAYED[..2], &PLAYED[1..], &[PLAYED[1]; 2]] {
            stage.propose(version, now.leader_id, stage.proposal(&now, isr));
        }
        stage.propose(version, PLAYED[2], stage.proposal(&now, &now.isr_nodes));
    }
}

fn directory_assignments(stage: &mut Stage) {
    for (broker_id, id) in [(PLAYED[3], dir(PLAYED[3])), (PLAYED[1], dir(PLAYED[1])), (PLAYED[1], Uuid::DIRECTORY_LOST)]
    {
        let partitions = [0, 1].map(|partition_index| assign::PartitionData { partition_index, ..Default::default() });
        let topic = |topic_id| assign::TopicData { topic_id, partitions: partitions.to_vec(), ..Default::default() };
        let directories = vec![assign::DirectoryData {
            id,
            topics: vec![topic(stage.topic_id), topic(Uuid(500))],
            ..Default::default()
        }];
        let request = AssignReplicasToDirsRequest {
            broker_id,
            broker_epoch: stage.epochs[&broker_id],
            directories,
            ..Default::default()
        };
        let answer = stage.controller.call(&request);
        let results: Vec<_> = answer.directories[0].topics.iter().map(|topic| &topic.partitions).collect();
        stage.note("directories", results);
        stage.look();
        let stale = stage.controller.call(&AssignReplicasToDirsRequest { broker_epoch: BrokerEpoch(0), ..request });
        stage.note("at a stale epoch", stale);
    }
}

fn unregistrations(stage: &mut Stage) {
    let controller_id = NodeId(30);
    let registered = stage.controller.call(&ControllerRegistrationRequest { controller_id, ..Default::default() });
    stage.note("a controller registers", registered.error_code);
    for _ in 0..2 {
        let controller = stage.broker.call(&UnregisterControllerRequest { controller_id, ..Default::default() });
        let broker = stage.broker.call(&UnregisterBrokerRequest { broker_id: PLAYED[2], ..Default::default() });
        stage.note("unregistered", (controller.error_code, broker.error_code));
        stage.look();
    }
}

mod long {
    use super::*;

    #[test]
    fn a_longer_random_history_with_elr() {
        random_history("4.4", 2, 300);
    }

    #[test]
    fn a_longer_random_history_without_elr() {
        random_history("3.9", 3, 200);
    }

    #[test]
    fn after_every_replica_has_crashed_the_last_leader_is_elected() {
        compare_on_stage("4.4", 9000, |stage| {
            for id in PLAYED {
                stage.set_fenced(id, true);
            }
            for id in &PLAYED[..3] {
                stage.start(*id, 2, BrokerEpoch::NONE);
                stage.look();
                stage.set_fenced(*id, true);
                stage.look();
            }
        });
    }
}
