//! OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete.

use kraftd_e2e::eventually;
use kraftd_protocol::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kraftd_protocol::txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use kraftd_wire::{Offset, ProducerId};

use super::*;
use crate::differential::unknown_topic;

#[test]
fn what_is_committed_at_one_version_is_fetched_at_every_other() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        for commit_version in versions::<OffsetCommitRequest>() {
            let group = new_group(side);
            side.call(1, &groups::fetch(&group, Some((&topic, &[0]))));
            side.call(commit_version, &groups::commit(&group, &topic, 1, 42));
            for version in [1, 2, 7, 8, 10] {
                side.call(version, &groups::fetch(&group, Some((&topic, &[0, 1, 7, -1]))));
                side.call(version, &groups::fetch(&group, Some((&unknown_topic(), &[0]))));
                side.call(version.max(2), &groups::fetch(&group, None));
            }
            look_at(side, &group);
        }
    });
}

#[test]
fn invalid_commits() {
    compare(|side| {
        side.unordered("topics");
        side.unordered("partitions");
        let topic = side.topic(3, &[]);
        let (taken, unused) = (new_group(side), new_group(side));
        let member = found(side, &taken, &topic);
        let own_id = member.member_id.as_str();
        for version in versions::<OffsetCommitRequest>() {
            for (group, member_id, generation) in [
                (&taken, own_id, 1),
                (&taken, own_id, 2),
                (&taken, "stranger", 1),
                (&taken, "", -1),
                (&unused, "stranger", 1),
            ] {
                let mut commit = groups::commit(group, &topic, 0, -7);
                let partitions = &mut commit.topics[0].partitions;
                partitions.extend(
                    [1, 2, 9].map(|index| groups::commit(group, &topic, index, 1).topics[0].partitions[0].clone()),
                );
                partitions[1].committed_metadata = Some("x".repeat(4097));
                partitions[2].committed_metadata = None;
                commit.topics.extend(groups::commit(group, &unknown_topic(), 0, 1).topics);
                (commit.member_id, commit.generation_id_or_member_epoch) = (member_id.to_owned(), generation);
                side.call(version, &commit);
            }
            side.call(version, &groups::commit(&unused, &unknown_topic(), 0, 1));
            side.call(version, &groups::commit("", &topic, 0, 1));
        }
        side.call(10, &groups::fetch(&taken, None));
        side.call(10, &groups::fetch("", Some((&topic, &[0]))));
        look_at(side, &unused);
    });
}

#[test]
fn an_offset_is_deleted_unless_a_member_reads_its_topic() {
    compare(|side| {
        side.unordered("topics");
        side.unordered("partitions");
        let (read, idle) = (side.topic(1, &[]), side.topic(1, &[]));
        let [classic, consumer, workers, unused] = [(); 4].map(|()| new_group(side));
        for group in [&classic, &consumer] {
            side.call(10, &groups::commit(group, &read, 0, 1));
            side.call(10, &groups::commit(group, &idle, 0, 2));
        }
        found(side, &classic, &read);
        side.client().call(&groups::consumer_join(&consumer, "a", &read));
        side.client()
            .call_at(3, &JoinGroupRequest { protocol_type: "connect".to_owned(), ..groups::join(&workers, &read) });
        let partitions =
            [0, 9].map(|partition_index| OffsetDeleteRequestPartition { partition_index, ..Default::default() });
        let topics = [&read, &idle, &unknown_topic()].map(|topic| OffsetDeleteRequestTopic {
            name: topic.name.clone(),
            partitions: partitions.to_vec(),
            ..Default::default()
        });
        for group in [&classic, &consumer, &workers, &unused, ""] {
            side.call(
                0,
                &OffsetDeleteRequest { group_id: group.to_owned(), topics: topics.to_vec(), ..Default::default() },
            );
        }
        side.call(9, &groups::fetch(&classic, None));
        side.call(9, &groups::fetch(&consumer, None));
    });
}

#[test]
fn a_deleted_topic_takes_its_offsets_with_it() {
    compare(|side| {
        let (group, topic) = (new_group(side), side.topic(1, &[]));
        side.call(10, &groups::commit(&group, &topic, 0, 1));
        side.client().call_at(
            5,
            &DeleteTopicsRequest { topic_names: vec![topic.name.clone()], timeout_ms: 30_000, ..Default::default() },
        );
        eventually("the offset is gone", || {
            side.client().call_at(9, &groups::fetch(&group, None)).groups[0].topics.is_empty()
        });
        side.call(9, &groups::fetch(&group, Some((&topic, &[0]))));
    });
}

/// A commit of offset 7 by a new transactional producer that is no member.
pub(super) fn transactional_commit(side: &mut Side, group: &str, topic: &Topic) -> TxnOffsetCommitRequest {
    let transactional_id = side.name("producer");
    let init = InitProducerIdRequest {
        transactional_id: Some(transactional_id.clone()),
        transaction_timeout_ms: 300_000,
        ..Default::default()
    };
    let producer = eventually("the producer has an id", || {
        side.client().call(&groups::find(&transactional_id, 1));
        Some(side.client().call(&init)).filter(|answer| answer.error_code.is_ok())
    });
    let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset: Offset(7), ..Default::default() }];
    TxnOffsetCommitRequest {
        transactional_id,
        group_id: group.to_owned(),
        producer_id: producer.producer_id,
        producer_epoch: producer.producer_epoch,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: topic.name.clone(),
            topic_id: topic.id,
            partitions,
            ..Default::default()
        }],
        ..Default::default()
    }
}

#[test]
fn offsets_in_a_transaction_are_unstable_until_it_ends() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for (version, end_version, committed) in [(0, 0, true), (4, 4, false), (6, 5, true), (6, 5, false)] {
            let group = new_group(side);
            let commit = transactional_commit(side, &group, &topic);
            let TxnOffsetCommitRequest { transactional_id, group_id, producer_id, producer_epoch, .. } = commit.clone();
            side.call(9, &groups::commit(&group, &topic, 0, 1));
            // Below version 5 the client itself must add the group to its transaction. Apache Kafka words its
            // refusal for the version of whichever request it verifies first, and that may be another case's.
            let code = side.client().call_at(version, &commit).topics[0].partitions[0].error_code;
            let is_refused = matches!(code, ErrorCode::INVALID_TXN_STATE | ErrorCode::TRANSACTION_ABORTABLE);
            side.note("the commit before the group is added", &(code.is_ok(), is_refused));
            let id = transactional_id.clone();
            side.client().call(&AddOffsetsToTxnRequest {
                transactional_id: id,
                group_id,
                producer_id,
                producer_epoch,
                ..Default::default()
            });
            side.call(version, &commit);

            let fetch = |wanted, require_stable| OffsetFetchRequest { require_stable, ..groups::fetch(&group, wanted) };
            for request in [fetch(None, false), fetch(None, true), fetch(Some((&topic, &[0])), true)] {
                side.call(7, &request);
                side.call(10, &request);
            }
            let end = EndTxnRequest { transactional_id, producer_id, producer_epoch, committed, ..Default::default() };
            assert_eq!(side.client().call_at(end_version, &end).error_code, ErrorCode::NONE);
            eventually("the marker is written", || {
                side.client().call_at(7, &fetch(None, true)).topics[0].partitions[0].error_code.is_ok()
            });
            side.call(10, &fetch(None, true));
        }
    });
}

#[test]
fn invalid_transactional_commits() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let [classic, consumer, unused] = [(); 3].map(|()| new_group(side));
        let member_id = found(side, &classic, &topic).member_id;
        side.client().call(&groups::consumer_join(&consumer, "a", &topic));
        let commit = transactional_commit(side, &classic, &topic);
        for version in [5, 6] {
            for (group, member_id, generation) in [
                (classic.as_str(), "", -1),
                (&classic, &member_id, 1),
                (&classic, &member_id, 2),
                (&classic, "stranger", 1),
                (&consumer, "", -1),
                (&consumer, "a", 99),
                (&consumer, "stranger", 1),
                (&unused, "stranger", 1),
                ("", "", -1),
            ] {
                let (group_id, member_id) = (group.to_owned(), member_id.to_owned());
                side.call(
                    version,
                    &TxnOffsetCommitRequest {
                        group_id,
                        member_id,
                        generation_id_or_member_epoch: generation,
                        ..commit.clone()
                    },
                );
            }
        }
        for version in versions::<TxnOffsetCommitRequest>() {
            let mut unknown = commit.clone();
            (unknown.topics[0].name, unknown.topics[0].topic_id) = (unknown_topic().name, unknown_topic().id);
            side.call(version, &unknown);
            side.call(version, &TxnOffsetCommitRequest { producer_epoch: commit.producer_epoch + 1, ..commit.clone() });
            side.call(version, &TxnOffsetCommitRequest { producer_id: ProducerId(1 << 40), ..commit.clone() });
            side.call(version, &TxnOffsetCommitRequest { producer_id: ProducerId::NONE, ..commit.clone() });
        }
    });
}
