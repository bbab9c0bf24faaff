//! Administration through a broker, whichever engine the broker and the controller run, and while controllers change.

use kraftd_client::admin::QuotaEntity;
use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::{Client, Cluster, Engine, eventually, requests, sasl};
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;
use kraftd_protocol::create_topics_request::CreatableTopic;
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId};

fn set_on_topic(name: &str, key: &str, value: &str) -> IncrementalAlterConfigsRequest {
    let configs = vec![AlterableConfig { name: key.into(), value: Some(value.into()), ..Default::default() }];
    let resource = AlterConfigsResource { resource_type: 2, resource_name: name.into(), configs, ..Default::default() };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() }
}

fn move_to(name: &str, broker: NodeId) -> AlterPartitionReassignmentsRequest {
    let partitions = vec![ReassignablePartition { replicas: Some(vec![broker]), ..Default::default() }];
    let topics = vec![ReassignableTopic { name: name.into(), partitions, ..Default::default() }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

fn both_engines_forward_to(controller: Engine) {
    let cluster = Cluster::of(1, Kraftd, Broker).nodes(1, ApacheKafka, Broker).nodes(1, controller, Controller).start();
    for id in cluster.brokers() {
        let (mut client, name) = (cluster.connect(id), format!("through-{id}"));
        let topics = Some(vec![MetadataRequestTopic { name: Some(name.clone()), ..Default::default() }]);
        let creating = MetadataRequest { topics, ..Default::default() };
        eventually("the topic is created on demand", || client.call(&creating).topics[0].error_code.is_ok());
        let topic = cluster.topic(&name);
        cluster.write(&topic, 0, &["kept"]);

        for (value, expected) in [("86400000", ErrorCode::NONE), ("soon", ErrorCode::INVALID_CONFIG)] {
            assert_eq!(client.call(&set_on_topic(&name, "retention.ms", value)).responses[0].error_code, expected);
        }
        for target in cluster.brokers() {
            assert_eq!(client.call(&move_to(&name, target)).responses[0].partitions[0].error_code, ErrorCode::NONE);
            eventually("the move ends", || cluster.partition(&topic, 0).replica_nodes == [target]);
            assert_eq!(cluster.read(&topic, 0), ["kept"]);
        }
    }
    each_change_is_shown_by_the_time_of_its_answer(&mut cluster.connect(NodeId(1)));
}

fn each_change_is_shown_by_the_time_of_its_answer(client: &mut Client) {
    for round in 0..20 {
        let name = format!("brief-{round}");
        let partitions = |client: &mut Client| {
            client.run(async |it| it.metadata_of(&[&name], false).await).unwrap().topics[0].partitions.len()
        };
        let topics = vec![requests::creatable_topic(&name, 1, 1, &[])];
        client.call(&CreateTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
        assert_eq!(partitions(client), 1);

        let topics =
            vec![CreatePartitionsTopic { name: name.clone(), count: 2, assignments: None, ..Default::default() }];
        client.call(&CreatePartitionsRequest { topics, timeout_ms: 30_000, ..Default::default() });
        assert_eq!(partitions(client), 2);

        client.call(&set_on_topic(&name, "retention.ms", "61234"));
        let resource = DescribeConfigsResource {
            resource_type: 2,
            resource_name: name.clone(),
            configuration_keys: None,
            ..Default::default()
        };
        let described = client.call(&DescribeConfigsRequest { resources: vec![resource], ..Default::default() });
        assert!(described.results[0].configs.iter().any(|it| it.value.as_deref() == Some("61234")));

        client.call_at(
            5,
            &DeleteTopicsRequest { topic_names: vec![name.clone()], timeout_ms: 30_000, ..Default::default() },
        );
        assert_eq!(partitions(client), 0);

        sasl::set_scram(client, &name, Some("secret"));
        assert!(client.run(async |it| it.scram_users().await).unwrap().contains_key(&name));

        let user = QuotaEntity::from([("user".to_owned(), Some(name.clone()))]);
        client.run(async |it| it.set_quotas(&user, &[("producer_byte_rate", Some(1000.0))]).await).unwrap();
        assert!(client.run(async |it| it.quotas(&user).await).unwrap().contains_key(&user));
    }
}

#[test]
fn both_engines_forward_to_an_apache_kafka_controller() {
    both_engines_forward_to(ApacheKafka);
}

#[test]
fn both_engines_forward_to_a_kraftd_controller() {
    both_engines_forward_to(Kraftd);
}

#[test]
fn a_request_sent_as_the_controller_dies_is_answered_by_the_next() {
    let mut cluster = Cluster::of(1, Kraftd, Broker).nodes(3, Kraftd, Controller).start();
    cluster.create_topic("before", 1, 1, &[]);
    let mut client = cluster.connect(NodeId(1));
    cluster.kill(cluster.quorum_leader());
    let topic = CreatableTopic { name: "after".into(), num_partitions: 1, replication_factor: 1, ..Default::default() };
    let created = client.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() });
    assert_eq!(created.topics[0].error_code, ErrorCode::NONE);
}
