use kraftd_protocol::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kraftd_protocol::txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use kraftd_wire::ProducerId;

use super::*;

const B: Uuid = Uuid(1001);
/// Offsets last a minute, and are checked every second.
const BRIEF: &[(&str, &str)] = &[("offsets.retention.minutes", "1"), ("offsets.retention.check.interval.ms", "1000")];

impl Bench {
    /// Commits partition 0 as a client that is no member.
    fn store(&mut self, topic: &str, offset: i64) {
        assert_eq!(self.commit(committing("", -1, topic, 0, offset)), ErrorCode::NONE);
    }

    /// The offset of partition 0, for a reader that wants it stable.
    fn stored(&self, topic: &str) -> Result<i64, ErrorCode> {
        let topic = OffsetFetchRequestTopics { name: topic.into(), partition_indexes: vec![0], ..Default::default() };
        let request =
            OffsetFetchRequestGroup { group_id: GROUP.into(), topics: Some(vec![topic]), ..Default::default() };
        let partition = &self.shard.fetch_offsets(&request, true, 9)?[0].partitions[0];
        partition.error_code.into_result().map(|()| partition.committed_offset.0)
    }

    fn store_in_transaction(&mut self, producer_id: ProducerId, offset: i64) {
        let partition = TxnOffsetCommitRequestPartition { committed_offset: Offset(offset), ..Default::default() };
        let topic = TxnOffsetCommitRequestTopic { name: "a".into(), partitions: vec![partition], ..Default::default() };
        let request = TxnOffsetCommitRequest { group_id: GROUP.into(), topics: vec![topic], ..Default::default() };
        let commit = Commit::transactional(request, 5, &self.config, &self.image);
        for record in self.run(|shard, now| shard.prepare_commit(&commit, now)).unwrap() {
            self.append(Entry::Transactional { producer_id, record });
        }
    }

    fn append(&mut self, entry: Entry) {
        self.log.push(entry.clone());
        self.shard.replay(entry, self.open).unwrap();
    }
}

#[test]
fn only_a_member_of_the_present_generation_commits_to_a_group_with_members() {
    let mut bench = Bench::new();
    let member = bench.join(&joining("")).answer();
    assert_eq!(bench.commit(committing(&member.member_id, 1, "a", 0, 5)), ErrorCode::REBALANCE_IN_PROGRESS);
    bench.sync(&member, &[]);
    assert_eq!(bench.commit(committing(&member.member_id, 1, "a", 0, 6)), ErrorCode::NONE);
    assert_eq!(bench.commit(committing(&member.member_id, 0, "a", 0, 7)), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(bench.commit(committing("", -1, "a", 0, 8)), ErrorCode::UNKNOWN_MEMBER_ID);
    bench.fail_over();
    assert_eq!(bench.stored("a"), Ok(6));
}

#[test]
fn an_offset_in_a_transaction_is_unstable_until_its_marker_and_counts_only_on_commit() {
    let mut bench = Bench::new();
    bench.store("a", 1);
    for (commit, expected) in [(false, 1), (true, 2)] {
        bench.store_in_transaction(ProducerId(9), 2);
        bench.fail_over();
        assert_eq!(bench.stored("a"), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
        bench.append(Entry::Marker { producer_id: ProducerId(9), commit });
        assert_eq!(bench.stored("a"), Ok(expected));
    }
}

#[test]
fn the_commit_that_is_later_in_the_log_wins_whenever_its_transaction_ends() {
    let mut bench = Bench::new();
    bench.store_in_transaction(ProducerId(9), 1);
    bench.store("a", 2);
    bench.append(Entry::Marker { producer_id: ProducerId(9), commit: true });
    assert_eq!(bench.stored("a"), Ok(2));
    bench.fail_over();
    assert_eq!(bench.stored("a"), Ok(2));
}

#[test]
fn offsets_without_members_expire_from_their_commit_and_take_the_group_with_them() {
    let mut bench = Bench::with(BRIEF);
    bench.store("a", 1);
    bench.wait(59);
    assert_eq!(bench.stored("a"), Ok(1));
    bench.wait(1);
    bench.fail_over();
    assert_eq!((bench.stored("a"), bench.listed()), (Ok(-1), String::new()));
}

#[test]
fn a_subscribed_topics_offset_expires_only_once_the_group_has_been_empty_for_the_retention() {
    let mut bench = Bench::with(BRIEF);
    bench.create_topic("b", B, 1);
    bench.store("a", 1);
    bench.store("b", 2);
    let member = bench.found(&JoinGroupRequest { session_timeout_ms: 600_000, ..joining("") });
    bench.wait(100);
    assert_eq!((bench.stored("a"), bench.stored("b")), (Ok(1), Ok(-1)));
    bench.leave(&member);
    bench.fail_over();
    bench.wait(59);
    assert_eq!(bench.stored("a"), Ok(1));
    bench.wait(1);
    assert_eq!(bench.stored("a"), Ok(-1));
}

#[test]
fn an_open_transaction_keeps_its_offset_and_its_group_from_expiring() {
    let mut bench = Bench::with(BRIEF);
    bench.store("a", 1);
    bench.store_in_transaction(ProducerId(9), 2);
    bench.wait(100);
    bench.append(Entry::Marker { producer_id: ProducerId(9), commit: true });
    assert_eq!(bench.stored("a"), Ok(2));
}

#[test]
fn an_old_clients_own_retention_time_is_stored_and_honoured() {
    let mut bench = Bench::with(BRIEF);
    bench.commit(OffsetCommitRequest { retention_time_ms: 5000, ..committing("", -1, "a", 0, 1) });
    bench.fail_over();
    assert_eq!(bench.stored("a"), Ok(1));
    bench.wait(5);
    assert_eq!(bench.stored("a"), Ok(-1));
}

#[test]
fn a_deleted_topic_takes_its_offsets_with_it_even_from_an_open_transaction() {
    let mut bench = Bench::new();
    bench.create_topic("b", B, 1);
    bench.store("b", 1);
    bench.store_in_transaction(ProducerId(9), 2);
    bench.apply(RemoveTopicRecord { topic_id: A, ..Default::default() });
    bench.append(Entry::Marker { producer_id: ProducerId(9), commit: true });
    bench.fail_over();
    assert_eq!((bench.stored("a"), bench.stored("b")), (Ok(-1), Ok(1)));
}

#[test]
fn a_commit_too_large_for_one_batch_is_refused_whole() {
    let mut bench = Bench::new();
    bench.configure(ResourceKind::TOPIC, OFFSETS_TOPIC, "max.message.bytes", "1000");
    let mut request = committing("", -1, "a", 0, 1);
    request.topics = vec![request.topics[0].clone(); 20];
    assert_eq!(bench.commit(request), ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
    assert_eq!((bench.stored("a"), bench.log.len()), (Ok(-1), 0));
}

#[test]
fn a_deleted_group_leaves_only_tombstones() {
    let mut bench = Bench::new();
    bench.store("a", 1);
    let member = bench.joined(Consumer { regex: "a.*".into(), ..Consumer::new("1") });
    assert_eq!(bench.run(|shard, now| shard.delete(GROUP, now)), Err(ErrorCode::NON_EMPTY_GROUP));
    bench.send(&member.leaving(-1)).unwrap();
    assert_eq!(bench.run(|shard, now| shard.delete(GROUP, now)), Ok(()));
    bench.fail_over();
    assert_eq!(bench.listed(), "");
    bench.compact(true);
    assert_eq!(bench.log, []);
}
