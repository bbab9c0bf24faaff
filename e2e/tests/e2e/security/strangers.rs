//! What a client without rights cannot get by its timing or by repeating itself.

use std::fs;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Port, eventually, requests, sasl};
use kraftd_protocol::DescribeAclsRequest;
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::KRAFTD;

const NODE: NodeId = NodeId(1);

#[test]
fn a_refused_fetch_is_logged_once_for_a_topic_and_not_for_each_partition() {
    let topic = KRAFTD.cluster.create_topic("refused-often", 1, 1, &[]);
    let mut request = requests::fetch(&topic, 0, Offset(0));
    request.topics[0].partitions.extend((1..100).map(|partition| FetchPartition { partition, ..Default::default() }));
    let answer = sasl::log_in(&KRAFTD.broker.endpoint(), "nobody").call(&request);
    let codes: Vec<_> = answer.responses[0].partitions.iter().map(|it| it.error_code).collect();
    assert_eq!(codes, [ErrorCode::TOPIC_AUTHORIZATION_FAILED; 100]);
    let lines = eventually("the refusal is logged", || {
        let log = KRAFTD.cluster.node(NODE).log();
        Some(log.lines().filter(|line| line.contains("Denied") && line.contains(&topic.name)).count())
            .filter(|&n| n > 0)
    });
    assert_eq!(lines, 1);
}

#[test]
fn a_controller_that_has_read_only_its_snapshot_takes_no_resource_to_be_without_acls() {
    let mut cluster = Cluster::of(2, Kraftd, Combined)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .set("allow.everyone.if.no.acl.found", true)
        .set("metadata.log.max.record.bytes.between.snapshots", 1000)
        .prepare();
    let (node, admins) = (cluster.node_mut(NODE), Port::claim());
    let plain = format!("PLAINTEXT://{},CONTROLLER://{}", node.endpoint(), node.controller_endpoint());
    node.set("listeners", format!("{plain},ADMINS://{}", admins.endpoint()))
        .set("controller.listener.names", "CONTROLLER,ADMINS")
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,ADMINS:SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", "PLAIN")
        .set("listener.name.admins.plain.sasl.jaas.config", sasl::jaas("PLAIN", "nobody", &["nobody".to_owned()]));
    cluster.start_all();
    let any = DescribeAclsRequest {
        resource_type_filter: 1,
        pattern_type_filter: 1,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    };
    let ask = || sasl::log_in(&admins.endpoint(), "nobody").call(&any).error_code;
    assert_eq!(ask(), ErrorCode::NONE);
    cluster.create_topic("t", 30, 1, &[]);
    eventually("there is a snapshot", || {
        let files = fs::read_dir(cluster.node(NODE).partition_dir("__cluster_metadata", 0)).unwrap();
        let mut names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        names.any(|name| name.ends_with(".checkpoint") && !name.starts_with(&"0".repeat(20)))
    });

    cluster.kill(NodeId(2));
    cluster.kill(NODE);
    cluster.node_mut(NODE).spawn();
    eventually("the controller listens", || std::net::TcpStream::connect(admins.endpoint().to_string()));
    // Each login takes the node some turns of its loop, in which it reads the snapshot.
    for _ in 0..20 {
        assert_eq!(ask(), ErrorCode::CLUSTER_AUTHORIZATION_FAILED);
    }
    cluster.start(NodeId(2));
    eventually("the quorum has formed", || ask().is_ok());
}
