//! The quorum's requests, and Envelope. None may disturb the one voter, which leads epoch 1 and serves other cases.

use bytes::Bytes;
use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_protocol::*;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, Uuid};

const TOPIC: &str = "__cluster_metadata";
const STRANGER: NodeId = NodeId(77);
const DIRECTORY: Uuid = Uuid(1 << 100);

fn on_controller<R: Request>(side: &mut Side, version: i16, request: &R) -> R::Response {
    side.cluster().connect_controller(NodeId(1)).call_at(version, request)
}

/// Records the controller listener's answers to `requests`, at the lowest and the highest version.
fn ask_controller<R: Request>(side: &mut Side, requests: &[R]) {
    for version in versions::<R>() {
        for request in requests {
            let answer = on_controller(side, version, request);
            side.note(&format!("{request:?} v{version}"), &answer);
        }
    }
}

/// The `topics` of a request of `$module`, with partition 0 of `$topic`.
macro_rules! topics {
    ($module:ident, $topic:expr, { $($field:ident: $value:expr),* }) => {
        vec![$module::TopicData {
            topic_name: $topic.into(),
            partitions: vec![$module::PartitionData { $($field: $value,)* ..Default::default() }],
            ..Default::default()
        }]
    };
}

#[test]
fn describe_quorum() {
    compare(|side| {
        side.time_field("last_fetch_timestamp");
        side.time_field("last_caught_up_timestamp");
        for version in versions::<DescribeQuorumRequest>() {
            let of = |topic: &str| DescribeQuorumRequest {
                topics: topics!(describe_quorum_request, topic, {}),
                ..Default::default()
            };
            side.call(version, &of("other"));
            let mut answer = side.client().call_at(version, &of(TOPIC));
            // The log grows all the time.
            let quorum = &mut answer.topics[0].partitions[0];
            quorum.high_watermark = quorum.high_watermark.min(Offset(1));
            quorum
                .current_voters
                .iter_mut()
                .for_each(|voter| voter.log_end_offset = voter.log_end_offset.min(Offset(1)));
            side.note("the quorum", &answer);
        }
    });
}

#[test]
fn votes_that_are_refused() {
    let vote = |topic: &str, epoch, last_epoch| VoteRequest {
        topics: topics!(vote_request, topic, {
            replica_id: STRANGER, replica_epoch: LeaderEpoch(epoch), last_offset_epoch: LeaderEpoch(last_epoch)
        }),
        ..Default::default()
    };
    let foreign = VoteRequest { cluster_id: Some("other".into()), ..vote(TOPIC, 1, 0) };
    let requests = [vote(TOPIC, 1, 0), vote(TOPIC, 1, 1), vote(TOPIC, 0, 0), vote("other", 1, 0), foreign];
    compare(|side| ask_controller(side, &requests));
}

#[test]
fn stale_beginnings_and_ends_of_an_epoch() {
    let begin = |topic: &str| BeginQuorumEpochRequest {
        topics: topics!(begin_quorum_epoch_request, topic, { leader_id: STRANGER }),
        ..Default::default()
    };
    let end = |topic: &str| EndQuorumEpochRequest {
        topics: topics!(end_quorum_epoch_request, topic, { leader_id: STRANGER }),
        ..Default::default()
    };
    compare(|side| {
        let cluster_id = Some("other".to_owned());
        let foreign = BeginQuorumEpochRequest { cluster_id: cluster_id.clone(), ..begin(TOPIC) };
        ask_controller(side, &[begin(TOPIC), begin("other"), foreign]);
        ask_controller(side, &[end(TOPIC), end("other"), EndQuorumEpochRequest { cluster_id, ..end(TOPIC) }]);
    });
}

#[test]
fn fetches_of_the_metadata_log_that_are_refused() {
    let fetch = |epoch, offset| {
        let partition = fetch_request::FetchPartition {
            current_leader_epoch: LeaderEpoch(epoch),
            last_fetched_epoch: LeaderEpoch(0),
            fetch_offset: Offset(offset),
            ..Default::default()
        };
        let topic = fetch_request::FetchTopic {
            topic_id: Uuid::METADATA_TOPIC,
            partitions: vec![partition],
            ..Default::default()
        };
        FetchRequest { topics: vec![topic], ..Default::default() }
    };
    let foreign = FetchRequest { cluster_id: Some("other".into()), ..fetch(1, 0) };
    compare(|side| {
        for request in [fetch(0, 0), fetch(2, 0), fetch(1, -1), FetchRequest::default(), foreign.clone()] {
            let answer = on_controller(side, FetchRequest::VERSIONS.max, &request);
            side.note(&format!("{request:?}"), &answer);
        }
    });
}

#[test]
fn snapshots_that_cannot_be_fetched() {
    let foreign = FetchSnapshotRequest { cluster_id: Some("other".into()), ..Default::default() };
    let missing = |name: &str, partition, epoch| {
        use fetch_snapshot_request::{PartitionSnapshot, SnapshotId, TopicSnapshot};
        let snapshot_id = SnapshotId { end_offset: Offset(7), epoch: LeaderEpoch(1), ..Default::default() };
        let current_leader_epoch = LeaderEpoch(epoch);
        let partitions = vec![PartitionSnapshot { partition, current_leader_epoch, snapshot_id, ..Default::default() }];
        let topics = vec![TopicSnapshot { name: name.into(), partitions, ..Default::default() }];
        FetchSnapshotRequest { topics, ..Default::default() }
    };
    let of_partition = [missing(TOPIC, 0, 0), missing(TOPIC, 0, 1), missing(TOPIC, 0, 2), missing(TOPIC, 1, 1)];
    compare(|side| {
        ask_controller(side, &[foreign.clone(), FetchSnapshotRequest::default(), missing("other", 0, 1)]);
        ask_controller(side, &of_partition);
    });
}

#[test]
fn the_voters_of_a_static_quorum_cannot_be_changed() {
    let listener = add_raft_voter_request::Listener {
        name: "CONTROLLER".into(),
        host: "localhost".into(),
        port: 1,
        ..Default::default()
    };
    let (voter_id, voter_directory_id) = (STRANGER, DIRECTORY);
    let add = AddRaftVoterRequest {
        cluster_id: None,
        voter_id,
        voter_directory_id,
        listeners: vec![listener],
        timeout_ms: 1000,
        ..Default::default()
    };
    let remove = RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id, ..Default::default() };
    compare(|side| {
        for version in versions::<AddRaftVoterRequest>() {
            side.call(version, &add);
            side.call(version, &AddRaftVoterRequest { cluster_id: Some("other".into()), ..add.clone() });
            side.call(version, &AddRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..add.clone() });
            side.call(version, &AddRaftVoterRequest { listeners: Vec::new(), ..add.clone() });
        }
        side.call(0, &remove);
        side.call(0, &RemoveRaftVoterRequest { cluster_id: Some("other".into()), ..remove.clone() });
        side.call(0, &RemoveRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..remove.clone() });
    });
}

#[test]
fn updates_of_a_voter_that_are_refused() {
    use update_raft_voter_request::{KRaftVersionFeature, Listener};
    let update = UpdateRaftVoterRequest {
        cluster_id: None,
        current_leader_epoch: LeaderEpoch(1),
        voter_id: STRANGER,
        voter_directory_id: DIRECTORY,
        listeners: vec![Listener {
            name: "CONTROLLER".into(),
            host: "localhost".into(),
            port: 1,
            ..Default::default()
        }],
        kraft_version_feature: KRaftVersionFeature { max_supported_version: 1, ..Default::default() },
        ..Default::default()
    };
    let backwards = KRaftVersionFeature { min_supported_version: 1, ..Default::default() };
    let requests = [
        UpdateRaftVoterRequest { cluster_id: Some("other".into()), ..update.clone() },
        UpdateRaftVoterRequest { current_leader_epoch: LeaderEpoch(0), ..update.clone() },
        UpdateRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..update.clone() },
        UpdateRaftVoterRequest { listeners: Vec::new(), ..update.clone() },
        UpdateRaftVoterRequest { kraft_version_feature: backwards, ..update.clone() },
        update,
    ];
    compare(|side| ask_controller(side, &requests));
}

#[test]
fn envelopes() {
    let principal = DefaultPrincipalData { r#type: "User".into(), name: "ANONYMOUS".into(), ..Default::default() };
    let sound = EnvelopeRequest {
        request_data: encode_request(&DeleteTopicsRequest::default(), 6, 7, None),
        request_principal: Some(principal.encode_prefixed(0)),
        client_host_address: Bytes::from_static(&[127, 0, 0, 1]),
        ..Default::default()
    };
    let requests = [
        EnvelopeRequest { request_principal: Some(Bytes::from_static(&[9])), ..sound.clone() },
        EnvelopeRequest { client_host_address: Bytes::from_static(&[1]), ..sound.clone() },
        EnvelopeRequest { request_data: encode_request(&MetadataRequest::default(), 12, 7, None), ..sound.clone() },
        sound,
    ];
    compare(|side| ask_controller(side, &requests));
}
