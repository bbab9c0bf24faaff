//! For every API, a user with no rights and one with exactly those needed get the same answers as from Apache Kafka.

use std::collections::BTreeSet;

use kraftd_e2e::differential::{Side, versions};
use kraftd_e2e::{Batch, Topic, eventually, groups, requests, sasl, share, streams};
use kraftd_protocol::*;
use kraftd_wire::{NodeId, Offset, ProducerId};

use super::{Guarded, allow, compare};

const READ: i8 = 3;
const WRITE: i8 = 4;
const CREATE: i8 = 5;
const DELETE: i8 = 6;
const ALTER: i8 = 7;
const DESCRIBE: i8 = 8;
const CLUSTER_ACTION: i8 = 9;
const DESCRIBE_CONFIGS: i8 = 10;
const ALTER_CONFIGS: i8 = 11;

/// An operation on a resource.
type Right<'a> = (i8, i8, &'a str);

fn on_topic(operation: i8, name: &str) -> Right<'_> {
    (operation, 2, name)
}
fn on_group(operation: i8) -> Right<'static> {
    (operation, 3, GROUP)
}
fn on_cluster(operation: i8) -> Right<'static> {
    (operation, 4, "kafka-cluster")
}
fn on_transaction(operation: i8) -> Right<'static> {
    (operation, 5, TRANSACTION)
}

const GROUP: &str = "guarded-group";
const TRANSACTION: &str = "guarded-transaction";

macro_rules! with {
    ($($path:ident)::+ { $($fields:tt)* }) => { $($path)::+ { $($fields)*, ..Default::default() } };
}

struct Cases<'a> {
    side: &'a mut Side,
    topic: Topic,
    /// The brokers' listener, then the controllers'.
    listener: usize,
    covered: BTreeSet<i16>,
}

impl Cases<'_> {
    /// Compares the whole answer to `nobody`, and the error codes in that to a user who has `rights`.
    #[track_caller]
    fn check<R: Request>(&mut self, rights: &[Right], request: R) {
        let (user, endpoint) = (R::KEY.name(), &Guarded::endpoints(self.side.cluster())[self.listener]);
        self.covered.insert(R::KEY.code());
        let creations = rights.iter().map(|&(operation, kind, name)| allow(user, operation, kind, name)).collect();
        let created = self.side.client().call(&with!(CreateAclsRequest { creations }));
        assert!(created.results.iter().all(|it| it.error_code.is_ok()), "{created:?}");
        self.await_metadata();
        for version in versions::<R>() {
            let refused = sasl::log_in(endpoint, "nobody").call_at(version, &request);
            self.side.note(&format!("{user} v{version} for nobody"), &refused);
            let answer = format!("{:#?}", sasl::log_in(endpoint, user).call_at(version, &request));
            assert!(!answer.contains("AUTHORIZATION_FAILED"), "{user} v{version} needs more than {rights:?}: {answer}");
            let codes = BTreeSet::from_iter(answer.lines().filter_map(|line| Some(line.split_once("error_code")?.1)));
            self.side.note(&format!("{user} v{version} with its rights"), &Vec::from_iter(codes).join(" "));
        }
    }

    /// A topic that is created after the ACLs shows on the broker no sooner than they do.
    fn await_metadata(&mut self) {
        self.side.topic(1, &[]);
    }

    fn records(&mut self) {
        let (topic, name) = (&self.topic.clone(), &self.topic.name.clone());
        self.check(&[on_topic(WRITE, name)], requests::produce(topic, 0, -1, Batch::of(["a"]).encode()));
        self.check(&[on_topic(READ, name)], requests::fetch(topic, 0, Offset(0)));
        self.check(&[on_topic(DESCRIBE, name)], requests::list_offsets(topic, 0, -1));
        self.check(&[on_topic(DELETE, name)], requests::delete_records(topic, 0, Offset(0)));
        let partitions = vec![Default::default()];
        let topics =
            vec![with!(offset_for_leader_epoch_request::OffsetForLeaderTopic { topic: name.clone(), partitions })];
        self.check(&[on_topic(DESCRIBE, name)], with!(OffsetForLeaderEpochRequest { topics }));
        let topics =
            vec![with!(describe_producers_request::TopicRequest { name: name.clone(), partition_indexes: vec![0] })];
        self.check(&[on_topic(READ, name)], with!(DescribeProducersRequest { topics }));
    }

    fn topics(&mut self) {
        let name = &self.topic.name.clone();
        let topics = Some(vec![with!(metadata_request::MetadataRequestTopic { name: Some(name.clone()) })]);
        self.check(
            &[on_topic(DESCRIBE, name)],
            with!(MetadataRequest { topics, include_topic_authorized_operations: true }),
        );
        let topics = vec![with!(describe_topic_partitions_request::TopicRequest { name: name.clone() })];
        self.check(&[on_topic(DESCRIBE, name)], with!(DescribeTopicPartitionsRequest { topics }));
        let topics = vec![requests::creatable_topic("guarded-new", 1, 1, &[])];
        let rights = [on_topic(CREATE, "guarded-new"), on_topic(DESCRIBE_CONFIGS, "guarded-new")];
        self.check(&rights, with!(CreateTopicsRequest { topics }));
        let topics = vec![with!(create_partitions_request::CreatePartitionsTopic {
            name: name.clone(),
            count: 2,
            assignments: None
        })];
        self.check(
            &[on_topic(ALTER, name)],
            with!(CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only: true }),
        );
        let topics = vec![with!(delete_topics_request::DeleteTopicState { name: Some("guarded-new".to_owned()) })];
        let request =
            with!(DeleteTopicsRequest { topics, topic_names: vec!["guarded-new".to_owned()], timeout_ms: 30_000 });
        self.check(&[on_topic(DELETE, "guarded-new")], request);
        macro_rules! resources {
            ($($path:ident)::+) => { vec![with!($($path)::+ { resource_type: 2, resource_name: name.clone() })] };
        }
        let resources = resources!(describe_configs_request::DescribeConfigsResource);
        self.check(&[on_topic(DESCRIBE_CONFIGS, name)], with!(DescribeConfigsRequest { resources }));
        let resources = resources!(alter_configs_request::AlterConfigsResource);
        self.check(&[on_topic(ALTER_CONFIGS, name)], with!(AlterConfigsRequest { resources }));
        let resources = resources!(incremental_alter_configs_request::AlterConfigsResource);
        self.check(&[on_topic(ALTER_CONFIGS, name)], with!(IncrementalAlterConfigsRequest { resources }));
    }

    fn groups(&mut self) {
        let (topic, name, group_id) = (&self.topic.clone(), &self.topic.name.clone(), || GROUP.to_owned());
        self.check(&[on_group(DESCRIBE)], groups::find(GROUP, 0));
        self.check(&[on_group(READ), on_topic(READ, name)], groups::commit(GROUP, topic, 0, 1));
        self.check(&[on_group(DESCRIBE), on_topic(DESCRIBE, name)], groups::fetch(GROUP, Some((topic, &[0]))));
        let stranger = || "stranger".to_owned();
        self.check(&[on_group(READ)], JoinGroupRequest { member_id: stranger(), ..groups::join(GROUP, topic) });
        self.check(&[on_group(READ)], with!(HeartbeatRequest { group_id: group_id(), member_id: stranger() }));
        let (protocol_type, protocol_name) = (Some("consumer".to_owned()), Some("range".to_owned()));
        self.check(
            &[on_group(READ)],
            with!(SyncGroupRequest { group_id: group_id(), member_id: stranger(), protocol_type, protocol_name }),
        );
        let members =
            vec![with!(leave_group_request::MemberIdentity { member_id: stranger(), group_instance_id: None })];
        self.check(
            &[on_group(READ)],
            with!(LeaveGroupRequest { group_id: group_id(), member_id: stranger(), members }),
        );
        self.check(&[on_group(READ)], groups::consumer_heartbeat(GROUP, "stranger", 5));
        self.check(&[on_group(DESCRIBE)], with!(DescribeGroupsRequest { groups: vec![group_id()] }));
        self.check(&[on_group(DESCRIBE)], with!(ConsumerGroupDescribeRequest { group_ids: vec![group_id()] }));
        self.check(&[on_group(DESCRIBE)], ListGroupsRequest::default());
        self.check(&[on_group(READ)], streams::heartbeat(GROUP, "stranger", 5));
        self.check(&[on_group(DESCRIBE)], streams::describe(GROUP));
        let topics = vec![with!(offset_delete_request::OffsetDeleteRequestTopic {
            name: name.clone(),
            partitions: vec![Default::default()]
        })];
        self.check(
            &[on_group(DELETE), on_topic(READ, name)],
            with!(OffsetDeleteRequest { group_id: group_id(), topics }),
        );
        self.check(&[on_group(DELETE)], with!(DeleteGroupsRequest { groups_names: vec![group_id()] }));
    }

    fn transactions(&mut self) {
        let (topic_id, name, id) = (self.topic.id, &self.topic.name.clone(), || TRANSACTION.to_owned());
        let init = with!(InitProducerIdRequest { transactional_id: Some(id()), transaction_timeout_ms: 60_000 });
        eventually("the coordinator has loaded", || {
            self.side.client().call(&groups::find(TRANSACTION, 1));
            self.side.client().call(&init).error_code.is_ok()
        });
        self.check(&[on_transaction(WRITE)], init);
        self.check(&[on_topic(WRITE, name)], with!(InitProducerIdRequest { transactional_id: None }));
        let producer_id = ProducerId(1 << 40);
        let topics = vec![with!(add_partitions_to_txn_request::AddPartitionsToTxnTopic {
            name: name.clone(),
            partitions: vec![0]
        })];
        let transaction = with!(add_partitions_to_txn_request::AddPartitionsToTxnTransaction {
            transactional_id: id(),
            producer_id,
            topics: topics.clone()
        });
        let request = with!(AddPartitionsToTxnRequest {
            transactions: vec![transaction],
            v3_and_below_transactional_id: id(),
            v3_and_below_producer_id: producer_id,
            v3_and_below_topics: topics
        });
        self.check(&[on_transaction(WRITE), on_topic(WRITE, name), on_cluster(CLUSTER_ACTION)], request);
        let request = with!(AddOffsetsToTxnRequest { transactional_id: id(), producer_id, group_id: GROUP.to_owned() });
        self.check(&[on_transaction(WRITE), on_group(READ)], request);
        let partitions = vec![Default::default()];
        let topics = vec![with!(txn_offset_commit_request::TxnOffsetCommitRequestTopic {
            name: name.clone(),
            topic_id,
            partitions
        })];
        let request =
            with!(TxnOffsetCommitRequest { transactional_id: id(), producer_id, group_id: GROUP.to_owned(), topics });
        self.check(&[on_transaction(WRITE), on_group(READ), on_topic(READ, name)], request);
        self.check(&[on_transaction(WRITE)], with!(EndTxnRequest { transactional_id: id(), producer_id }));
        let topics = vec![with!(write_txn_markers_request::WritableTxnMarkerTopic {
            name: name.clone(),
            partition_indexes: vec![0]
        })];
        let markers = vec![with!(write_txn_markers_request::WritableTxnMarker { producer_id, topics })];
        self.check(&[on_cluster(CLUSTER_ACTION)], with!(WriteTxnMarkersRequest { markers }));
        self.check(&[on_transaction(DESCRIBE)], with!(DescribeTransactionsRequest { transactional_ids: vec![id()] }));
        self.check(&[on_transaction(DESCRIBE)], ListTransactionsRequest::default());
    }

    fn share_groups(&mut self) {
        const SHARERS: &str = "guarded-sharers";
        let topic = &self.topic.clone();
        let on = |operation, on_the_topic| [(operation, 3, SHARERS), on_topic(on_the_topic, &topic.name)];
        share::start_at(self.side.cluster(), SHARERS, topic, 0);
        self.check(&on(READ, DESCRIBE), share::heartbeat(SHARERS, "stranger", 5));
        self.check(&on(DESCRIBE, DESCRIBE), share::describe(SHARERS));
        self.check(&on(DESCRIBE, DESCRIBE), share::offsets(SHARERS, Some((topic, &[0]))));
        self.check(&on(READ, READ), share::alter(SHARERS, topic, 0, 0));
        let mut session = share::Session::new(self.side.cluster(), SHARERS, 1, topic);
        self.check(&on(READ, READ), session.fetch(&[]));
        self.check(
            &on(READ, READ),
            ShareAcknowledgeRequest { member_id: Some("other".to_owned()), ..session.acknowledge(&[]) },
        );
        self.check(&on(DELETE, READ), share::delete_offsets(SHARERS, topic));
        macro_rules! between_brokers {
            ($($request:ident, $module:ident::$data:ident;)*) => {$(
                let topics = vec![with!($module::$data { topic_id: topic.id, partitions: vec![Default::default()] })];
                self.check(&[on_cluster(CLUSTER_ACTION)], with!($request { group_id: "unused".to_owned(), topics }));
            )*};
        }
        between_brokers! {
            InitializeShareGroupStateRequest, initialize_share_group_state_request::InitializeStateData;
            ReadShareGroupStateRequest, read_share_group_state_request::ReadStateData;
            WriteShareGroupStateRequest, write_share_group_state_request::WriteStateData;
            ReadShareGroupStateSummaryRequest, read_share_group_state_summary_request::ReadStateSummaryData;
            DeleteShareGroupStateRequest, delete_share_group_state_request::DeleteStateData;
        }
    }

    fn administration(&mut self) {
        let (describe, alter) = (&[on_cluster(DESCRIBE)], &[on_cluster(ALTER)]);
        self.check(describe, with!(DescribeClusterRequest { include_cluster_authorized_operations: true }));
        self.check(&[on_cluster(DESCRIBE_CONFIGS)], ListConfigResourcesRequest::default());
        self.check(describe, DescribeLogDirsRequest::default());
        let topics = vec![with!(alter_replica_log_dirs_request::AlterReplicaLogDirTopic {
            name: self.topic.name.clone(),
            partitions: vec![0]
        })];
        let dirs =
            vec![with!(alter_replica_log_dirs_request::AlterReplicaLogDir { path: "/nowhere".to_owned(), topics })];
        self.check(alter, with!(AlterReplicaLogDirsRequest { dirs }));
        self.check(alter, ElectLeadersRequest::default());
        self.check(alter, AlterPartitionReassignmentsRequest::default());
        self.check(describe, ListPartitionReassignmentsRequest::default());
        self.check(alter, UpdateFeaturesRequest::default());
        self.check(alter, with!(UnregisterBrokerRequest { broker_id: NodeId(99) }));
        self.check(alter, with!(UnregisterControllerRequest { controller_id: NodeId(99) }));
        let topics = vec![with!(describe_quorum_request::TopicData {
            topic_name: "__cluster_metadata".to_owned(),
            partitions: vec![Default::default()]
        })];
        self.check(describe, with!(DescribeQuorumRequest { topics }));
        self.check(alter, with!(AddRaftVoterRequest { cluster_id: elsewhere(), timeout_ms: 30_000 }));
        self.check(alter, with!(RemoveRaftVoterRequest { cluster_id: elsewhere() }));
        self.check(describe, with!(DescribeAclsRequest { resource_type_filter: 1, operation: 1, permission_type: 1 }));
        self.check(alter, with!(CreateAclsRequest { creations: vec![allow("someone", READ, 2, "something")] }));
        let filters = vec![with!(delete_acls_request::DeleteAclsFilter {
            resource_type_filter: 1,
            operation: 1,
            permission_type: 1
        })];
        self.check(alter, with!(DeleteAclsRequest { filters }));
        let users = Some(vec![with!(describe_user_scram_credentials_request::UserName { name: "absent".to_owned() })]);
        self.check(describe, with!(DescribeUserScramCredentialsRequest { users }));
        let deletions = vec![with!(alter_user_scram_credentials_request::ScramCredentialDeletion {
            name: "absent".to_owned(),
            mechanism: 1
        })];
        self.check(alter, with!(AlterUserScramCredentialsRequest { deletions }));
        self.check(&[on_cluster(DESCRIBE_CONFIGS)], with!(DescribeClientQuotasRequest { strict: true }));
        self.check(&[on_cluster(ALTER_CONFIGS)], with!(AlterClientQuotasRequest { entries: vec![Default::default()] }));
        // What needs a right here makes or shows a token, so it is among the tests of tokens.
        self.check(&[], with!(CreateDelegationTokenRequest { renewers: vec![Default::default()] }));
        self.check(&[], RenewDelegationTokenRequest::default());
        self.check(&[], ExpireDelegationTokenRequest::default());
        self.check(&[], with!(DescribeDelegationTokenRequest { owners: None }));
    }

    /// Each request is one that a controller turns down, or that changes nothing.
    fn between_nodes(&mut self) {
        self.listener = 1;
        let (act, broker_id) = (&[on_cluster(CLUSTER_ACTION)], NodeId(99));
        self.check(act, with!(FetchRequest { cluster_id: None }));
        self.check(act, with!(VoteRequest { cluster_id: elsewhere() }));
        self.check(act, with!(BeginQuorumEpochRequest { cluster_id: elsewhere() }));
        self.check(act, with!(EndQuorumEpochRequest { cluster_id: elsewhere() }));
        self.check(act, with!(FetchSnapshotRequest { cluster_id: elsewhere() }));
        self.check(act, with!(UpdateRaftVoterRequest { cluster_id: elsewhere() }));
        self.check(act, with!(EnvelopeRequest { request_principal: Some(b"\0".as_slice().into()) }));
        self.check(act, with!(BrokerRegistrationRequest { broker_id }));
        self.check(act, with!(BrokerHeartbeatRequest { broker_id }));
        self.check(act, with!(AlterPartitionRequest { broker_id }));
        self.check(act, with!(AllocateProducerIdsRequest { broker_id }));
        self.check(act, with!(AssignReplicasToDirsRequest { broker_id }));
        self.check(&[on_cluster(ALTER)], DescribeClusterRequest::default());
        self.check(act, with!(ControllerRegistrationRequest { controller_id: broker_id }));
    }
}

fn elsewhere() -> Option<String> {
    Some("AAAAAAAAAAAAAAAAAAAAAg".to_owned())
}

#[test]
fn every_api_needs_the_rights_that_it_needs_on_apache_kafka() {
    compare(|side| {
        side.id_field("cluster_id");
        let topic = side.topic(1, &[]);
        groups::committed(side.cluster(), GROUP, &topic, 1);
        let open = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate].map(ApiKey::code);
        let mut cases = Cases { side, topic, listener: 0, covered: open.into() };
        cases.records();
        cases.topics();
        cases.groups();
        cases.transactions();
        cases.share_groups();
        cases.administration();
        cases.between_nodes();
        let cluster = &super::KRAFTD.cluster;
        for mut client in [cluster.client(), cluster.connect_controller(NodeId(1))] {
            for api in client.call_at(0, &ApiVersionsRequest::default()).api_keys {
                assert!(cases.covered.contains(&api.api_key), "{:?} has no case here", ApiKey::from_code(api.api_key));
            }
        }
    });
}
