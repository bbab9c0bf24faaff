//! What happens at the limits of what a client may take.

mod descriptors;
mod long;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Batch, Cluster, eventually, requests};
use kraftd_protocol::ProduceRequest;
use kraftd_wire::batch::Compression;
use kraftd_wire::{ErrorCode, NodeId, Offset};

const NODE: NodeId = NodeId(1);

/// The answers to one request that has all these batches for partition 0.
fn codes(
    cluster: &Cluster,
    mut request: ProduceRequest,
    batches: impl Iterator<Item = bytes::Bytes>,
) -> Vec<ErrorCode> {
    let partitions = &mut request.topic_data[0].partition_data;
    let model = partitions.remove(0);
    partitions.extend(batches.map(|batch| {
        let mut partition = model.clone();
        partition.records = Some(batch.into());
        partition
    }));
    cluster.client().call(&request).responses[0].partition_responses.iter().map(|it| it.error_code).collect()
}

#[test]
fn batches_are_unpacked_only_so_far_for_one_request() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let of_mib = |mib: usize| Batch::of(vec!["x".repeat(1 << 20); mib]).compressed(Compression::Zstd).encode();
    let request = requests::produce(&topic, 0, -1, Default::default());
    assert_eq!(codes(&cluster, request.clone(), [of_mib(129)].into_iter()), [ErrorCode::MESSAGE_TOO_LARGE]);

    let expected = [vec![ErrorCode::NONE; 8], vec![ErrorCode::MESSAGE_TOO_LARGE; 992]].concat();
    assert_eq!(codes(&cluster, request, std::iter::repeat_n(of_mib(64), 1000)), expected);
    assert_eq!(cluster.write(&topic, 0, &["next"]), Offset(8 * 64));
}

#[test]
fn a_request_that_names_too_many_partitions_closes_its_connection_and_no_other() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let (topic, mut other) = (cluster.create_topic("t", 1, 1, &[]), cluster.client());
    let mut request = requests::list_offsets(&topic, 0, requests::LATEST);
    request.topics[0].partitions = vec![request.topics[0].partitions[0].clone(); 500_000];
    assert!(cluster.client().try_call(&request).is_err());
    eventually("the cause is logged", || cluster.node(NODE).log().contains("more than 500000 entries"));
    assert_eq!(other.list_offset(&topic, 0, requests::LATEST).offset, Offset(0));
}
