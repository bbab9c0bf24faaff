//! Administration through a broker, whichever engine the broker and the controller run, and while controllers change.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::{Cluster, Engine, eventually};
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_topics_request::CreatableTopic;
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
