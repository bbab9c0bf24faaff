//! One of everything that a node stores, and a view of it all that must be the same under either program.

use std::fmt::Write;

use kraftd_e2e::records::{self, recent_time};
use kraftd_e2e::{Batch, Client, Cluster, Engine, Topic, eventually, groups, requests};
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId, Offset, ProducerId};

use crate::differential::configs::{SET, incremental};

pub const NODE: NodeId = NodeId(1);

const TOPIC: (i8, &str) = (2, "kept");
const ALL_BROKERS: (i8, &str) = (4, "");
/// kraftd does nothing with these.
const CLIENT_METRICS: (i8, &str) = (16, "subscription");
/// Enough for a segment and a half in each turn.
const BATCHES: i32 = 24;

pub struct State {
    topic: Topic,
    features: Vec<(String, i16)>,
    producer: ProducerId,
    time: i64,
    turns: i32,
    last_write: Option<(Batch, Offset)>,
    open: Option<EndTxnRequest>,
    has_subscription: bool,
}

/// Waits out a coordinator that is loading or busy.
pub fn until_ok<R: Request>(client: &mut Client, version: i16, request: &R, code: impl Fn(&R::Response) -> ErrorCode) {
    eventually("the coordinator accepts the request", || code(&client.call_at(version, request)).into_result());
}

fn features(client: &mut Client) -> Vec<(String, i16)> {
    let request = ApiVersionsRequest {
        client_software_name: "e2e".to_owned(),
        client_software_version: "1".to_owned(),
        ..Default::default()
    };
    let finalized = client.call(&request).finalized_features.into_iter().filter(|it| it.max_version_level > 0);
    let mut levels: Vec<_> = finalized.map(|it| (it.name, it.max_version_level)).collect();
    // Apache Kafka 3.9 does not list it.
    levels.retain(|(name, _)| name != "kraft.version");
    levels.sort();
    levels
}

pub fn configs(client: &mut Client, (resource_type, name): (i8, &str), key: &str) -> Option<String> {
    let resource = DescribeConfigsResource {
        resource_type,
        resource_name: name.to_owned(),
        configuration_keys: Some(vec![key.to_owned()]),
        ..Default::default()
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    client.call(&request).results.remove(0).configs.pop()?.value
}

/// Writes in a new transaction, and gives the request that commits it.
pub fn begin(client: &mut Client, topic: &Topic, name: &str, is_version_2: bool) -> EndTxnRequest {
    let transactional_id = Some(name.to_owned());
    let init = InitProducerIdRequest {
        transactional_id: transactional_id.clone(),
        transaction_timeout_ms: 600_000,
        ..Default::default()
    };
    let (producer_id, producer_epoch) = eventually("the coordinator is ready", || {
        client.call(&groups::find(name, 1));
        let given = client.call(&init);
        given.error_code.into_result().map(|()| (given.producer_id, given.producer_epoch))
    });
    let added = AddPartitionsToTxnTopic { name: topic.name.clone(), partitions: vec![0], ..Default::default() };
    let add = AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: name.to_owned(),
        v3_and_below_producer_id: producer_id,
        v3_and_below_producer_epoch: producer_epoch,
        v3_and_below_topics: vec![added],
        ..Default::default()
    };
    if !is_version_2 {
        until_ok(client, 3, &add, |it| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
    }
    let batch = Batch::of([name]).producer(producer_id, producer_epoch, 0).transactional().encode();
    let write = ProduceRequest { transactional_id, ..requests::produce(topic, 0, -1, batch) };
    until_ok(client, if is_version_2 { 12 } else { 11 }, &write, |it| {
        it.responses[0].partition_responses[0].error_code
    });
    EndTxnRequest {
        transactional_id: name.to_owned(),
        producer_id,
        producer_epoch,
        committed: true,
        ..Default::default()
    }
}

/// Gives a user an ACL, a SCRAM credential and a quota.
pub fn add_user(client: &mut Client, user: &str, iterations: i32) {
    let acl = AclCreation {
        resource_type: TOPIC.0,
        resource_name: TOPIC.1.to_owned(),
        principal: format!("User:{user}"),
        host: "*".to_owned(),
        operation: 3,
        permission_type: 3,
        ..Default::default()
    };
    let acls = client.call(&CreateAclsRequest { creations: vec![acl], ..Default::default() });
    let credential = ScramCredentialUpsertion {
        name: user.to_owned(),
        mechanism: 1,
        iterations,
        salt: vec![1; 16].into(),
        salted_password: vec![2; 32].into(),
        ..Default::default()
    };
    let users = client.call(&AlterUserScramCredentialsRequest { upsertions: vec![credential], ..Default::default() });
    let quota = EntryData {
        entity: vec![EntityData {
            entity_type: "user".to_owned(),
            entity_name: Some(user.to_owned()),
            ..Default::default()
        }],
        ops: vec![OpData { key: "producer_byte_rate".to_owned(), value: 1e6, ..Default::default() }],
        ..Default::default()
    };
    let quotas = client.call(&AlterClientQuotasRequest { entries: vec![quota], ..Default::default() });
    assert_eq!(
        [acls.results[0].error_code, users.results[0].error_code, quotas.entries[0].error_code],
        [ErrorCode::NONE; 3]
    );
}

/// Every ACL, every SCRAM user and every quota.
pub fn security(client: &mut Client) -> [Vec<String>; 3] {
    let every_acl = DescribeAclsRequest {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: None,
        host_filter: None,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    };
    let every_user = DescribeUserScramCredentialsRequest { users: None, ..Default::default() };
    [
        client.call(&every_acl).resources[0].acls.iter().map(|it| format!("{it:?}")).collect(),
        client.call(&every_user).results.iter().map(|it| format!("{:?}", (&it.user, &it.credential_infos))).collect(),
        client
            .call(&DescribeClientQuotasRequest::default())
            .entries
            .iter()
            .flatten()
            .map(|it| format!("{it:?}"))
            .collect(),
    ]
}

impl State {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            topic: cluster.create_topic(TOPIC.1, 1, 1, &[("segment.bytes", "1048576")]),
            features: features(&mut cluster.client()),
            producer: cluster.producer_id(),
            time: recent_time(),
            turns: 0,
            last_write: None,
            open: None,
            has_subscription: false,
        }
    }

    fn has(&self, feature: &str, level: i16) -> bool {
        self.features.contains(&(feature.to_owned(), level))
    }

    /// Ends what the last turn left open, and adds more of each kind.
    pub fn add(&mut self, cluster: &Cluster, engine: Engine) {
        let (client, turn) = (&mut cluster.client(), self.turns);
        self.turns += 1;
        let is_version_2 = self.has("transaction.version", 2);
        // As the Java client would.
        let end_version = if is_version_2 { 5 } else { 4 };
        if let Some(commit) = self.open.take() {
            until_ok(client, end_version, &commit, |it| it.error_code);
        }
        if let Some((batch, offset)) = &self.last_write {
            assert_eq!(cluster.write_batch(&self.topic, 0, batch), *offset, "{engine:?} takes a retry for new");
        }
        for sequence in turn * BATCHES..(turn + 1) * BATCHES {
            // Times go back and forth.
            let time = self.time + i64::from(sequence * 10 - sequence % 3 * 15);
            let batch = Batch::of(["x".repeat(60_000)]).times([time]).producer(self.producer, 0, sequence);
            let offset = cluster.write_batch(&self.topic, 0, &batch);
            self.last_write = Some((batch, offset));
        }
        let abort =
            EndTxnRequest { committed: false, ..begin(client, &self.topic, &format!("aborted-{turn}"), is_version_2) };
        until_ok(client, end_version, &abort, |it| it.error_code);
        self.open = Some(begin(client, &self.topic, &format!("open-{turn}"), is_version_2));
        self.add_groups(cluster, turn);
        self.add_metadata(client, turn);
    }

    fn add_groups(&self, cluster: &Cluster, turn: i32) {
        let [plain, classic, consumer] = ["plain".to_owned(), format!("classic-{turn}"), format!("consumer-{turn}")];
        let connect = |group| cluster.connect(groups::coordinator(cluster, group));
        let commit = groups::commit(&plain, &self.topic, 0, (turn + 1).into());
        until_ok(&mut connect(&plain), 8, &commit, |it| it.topics[0].partitions[0].error_code);
        // Version 3 is the last that needs no member id for the first join.
        let member = connect(&classic).call_at(3, &groups::join(&classic, &self.topic));
        let assignment = ConsumerProtocolAssignment::default().encode_prefixed(1);
        assert_eq!(connect(&classic).call(&groups::sync(&classic, &member, assignment)).error_code, ErrorCode::NONE);
        if self.has("group.version", 1) {
            let joined =
                connect(&consumer).call(&groups::consumer_join(&consumer, &format!("member-{turn}"), &self.topic));
            assert_eq!(joined.error_code, ErrorCode::NONE);
        }
    }

    fn add_metadata(&mut self, client: &mut Client, turn: i32) {
        let mut set = |resource, key, value: &str| {
            let answer = client.call(&incremental(resource, &[(SET, key, Some(value))]));
            assert_eq!(answer.responses[0].error_code, ErrorCode::NONE, "{answer:?}");
        };
        let (user, number) = (format!("user-{turn}"), (86_400_000 + turn).to_string());
        set(ALL_BROKERS, "log.retention.ms", &number);
        if !std::mem::replace(&mut self.has_subscription, true) {
            set(CLIENT_METRICS, "interval.ms", "1234");
        }
        add_user(client, &user, 4096 + turn);
        // It comes last, so the broker has the rest when it has this.
        client.call(&incremental(TOPIC, &[(SET, "retention.ms", Some(&number))]));
        eventually("the broker has the metadata", || configs(client, TOPIC, "retention.ms") == Some(number.clone()));
        assert_eq!(configs(client, CLIENT_METRICS, "interval.ms").as_deref(), Some("1234"));
    }

    /// A line for each fact.
    pub fn show(&self, cluster: &Cluster) -> String {
        let (client, mut shown) = (&mut cluster.client(), String::new());
        let mut note = |what: &str, value: &dyn std::fmt::Debug| writeln!(shown, "{what}: {value:?}").unwrap();
        let named = |kinds: &[&str]| -> Vec<_> {
            kinds.iter().flat_map(|kind| (0..self.turns).map(move |turn| format!("{kind}-{turn}"))).collect()
        };

        let request =
            DescribeTransactionsRequest { transactional_ids: named(&["open", "aborted"]), ..Default::default() };
        let transactions = eventually("the coordinator has loaded, and its markers are written", || {
            let states = client.call(&request).transaction_states;
            states
                .iter()
                .all(|it| it.error_code.is_ok() && !it.transaction_state.starts_with("Prepare"))
                .then_some(states)
        });
        assert_eq!(transactions.iter().filter(|it| it.transaction_state == "Ongoing").count(), 1);
        transactions.iter().for_each(|it| note("transaction", it));

        for offset in (0..cluster.offset(&self.topic, 0, requests::LATEST).0).map(Offset) {
            let mut request = FetchRequest { isolation_level: 1, ..requests::fetch(&self.topic, 0, offset) };
            request.topics[0].partitions[0].partition_max_bytes = 1;
            let data = client.call(&request).responses.remove(0).partitions.remove(0);
            let first = records::decode(&data.records).into_iter().next();
            let record = first.map(|it| (it.offset, it.timestamp, it.value.map(|value| value.len())));
            // A broker may name more aborted transactions than the records need.
            let is_aborted = data.aborted_transactions.iter().flatten().any(|it| it.first_offset == offset);
            note("fetch", &(offset, data.error_code, data.high_watermark, data.last_stable_offset, record, is_aborted));
        }
        for time in (-20..self.turns * BATCHES * 10).step_by(7).map(|it| self.time + i64::from(it)).chain([-1, -2, -3])
        {
            let found = client.list_offset(&self.topic, 0, time);
            // The epoch of the log's end rises with each start.
            let epoch = (time != requests::LATEST).then_some(found.leader_epoch);
            note("lookup", &(time, found.error_code, found.offset, found.timestamp, epoch));
        }
        let topic = describe_producers_request::TopicRequest {
            name: self.topic.name.clone(),
            partition_indexes: vec![0],
            ..Default::default()
        };
        let mut answer = client.call(&DescribeProducersRequest { topics: vec![topic], ..Default::default() });
        let producers = &mut answer.topics[0].partitions[0].active_producers;
        producers.sort_by_key(|it| it.producer_id);
        producers.iter().for_each(|it| note("producer", it));

        note("committed", &groups::committed(cluster, "plain", &self.topic, 1));
        for group in named(&["classic"]) {
            groups::coordinator(cluster, &group);
            let group = client
                .call_at(5, &DescribeGroupsRequest { groups: vec![group], ..Default::default() })
                .groups
                .remove(0);
            assert_eq!((&*group.group_state, group.members.len()), ("Stable", 1));
            note("group", &group);
        }
        // The sessions of earlier turns' members may have ended.
        if let Some(group) = named(&["consumer"]).pop().filter(|_| self.has("group.version", 1)) {
            groups::coordinator(cluster, &group);
            let request = ConsumerGroupDescribeRequest { group_ids: vec![group], ..Default::default() };
            note("member", &client.call(&request).groups[0].members[0]);
        }

        note("features", &features(client));
        note("topic config", &configs(client, TOPIC, "retention.ms"));
        note("broker config", &configs(client, ALL_BROKERS, "log.retention.ms"));
        note("subscriptions", &client.call_at(0, &ListConfigResourcesRequest::default()).config_resources);
        for mut list in security(client) {
            assert_eq!(list.len(), self.turns as usize, "{list:?}");
            list.sort();
            note("security", &list);
        }
        shown
    }
}
