//! Logs that diverge, are cut, and move.

use std::path::Path;
use std::time::Duration;

use kraftd_log::{Bound, Disk, Log};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use kraftd_protocol::{AlterReplicaLogDirsRequest, DeleteRecordsRequest, FetchRequest};
use kraftd_wire::{ErrorCode, Offset};

use super::requests::{WRITER, partition};
use super::{A, B, C, SECOND, Stage, TOPIC, plan, play};
use crate::checks::Event;

/// Otherwise the epoch's start would move, and a follower of this replica would later truncate too little.
#[test]
fn an_epoch_keeps_its_start_when_it_goes_on_after_one_that_wrote_nothing() {
    async fn script(stage: Stage) {
        let first = stage.state(TOPIC).leader_epoch;
        stage.write(2).await;
        stage.cut(A, &[B, C]);
        stage.append(2).await;
        stage.elect(TOPIC, B).await;
        let empty = stage.state(TOPIC).leader_epoch;
        assert_eq!(stage.log(B, TOPIC, |log| (log.latest_epoch(), log.end_offset())), (Some(empty), Offset(2)));

        stage.elect(TOPIC, A).await;
        stage.heal();
        stage.until("B has the rest of the first epoch", || stage.log(B, TOPIC, Log::end_offset) == Offset(4)).await;
        assert_eq!([0, 3].map(|offset| stage.log(B, TOPIC, |log| log.epoch_at(Offset(offset)))), [Some(first); 2]);
    }
    play(|seed| plan(seed, &[]), script);
}

/// Empties the log of B, which leads and ends there.
async fn delete_all(stage: &Stage, end: Offset) {
    stage.cluster.history.lock().keep_from(&partition(), WRITER, end);
    let offset = stage.cluster.history.lock().release_records(&partition());
    let partitions = vec![DeleteRecordsPartition { offset, ..Default::default() }];
    let topics = vec![DeleteRecordsTopic { name: TOPIC.to_owned(), partitions, ..Default::default() }];
    stage.call(B, &DeleteRecordsRequest { topics, timeout_ms: 3000, ..Default::default() }, 2).await;
    assert_eq!(stage.log(B, TOPIC, |log| (log.start_offset(), log.end_offset())), (end, end));
}

#[test]
fn a_follower_stays_out_of_the_isr_while_it_holds_records_that_the_leader_cannot_compare() {
    async fn script(stage: Stage) {
        let end = Offset(4);
        let last_fetched_epoch = stage.state(TOPIC).leader_epoch;
        stage.write(2).await;
        stage.cut(A, &[B, C]);
        stage.append(2).await;
        stage.elect(TOPIC, B).await;
        stage.append(2).await;
        stage.until("B has committed without A", || stage.log(B, TOPIC, Log::high_watermark) == end).await;
        delete_all(&stage, end).await;

        // A's fetch, of which the answer never reaches it.
        let image = stage.image();
        let wanted = FetchPartition {
            current_leader_epoch: stage.state(TOPIC).leader_epoch,
            fetch_offset: end,
            last_fetched_epoch,
            log_start_offset: Offset(0),
            ..Default::default()
        };
        let topic_id = image.topic(TOPIC).unwrap().id;
        let replica_epoch = image.broker(A).unwrap().epoch();
        let request = FetchRequest {
            replica_state: ReplicaState { replica_id: A, replica_epoch, ..Default::default() },
            topics: vec![FetchTopic { topic_id, partitions: vec![wanted], ..Default::default() }],
            ..Default::default()
        };
        let answer = &stage.call(B, &request, 15).await.unwrap().responses[0].partitions[0];
        assert_eq!(answer.error_code, ErrorCode::NONE);
        assert_eq!(answer.diverging_epoch.end_offset.known(), None);
        stage.sleep(SECOND).await;
        assert!(!stage.state(TOPIC).isr.contains(&A));

        stage.heal();
        stage.until_in_sync(A).await;
        assert_eq!(stage.log(A, TOPIC, Log::size), 0);
    }
    play(|seed| plan(seed, &[]), script);
}

/// A stops with two committed records and `uncommitted` more. It returns once B leads with an empty log that starts at 4.
async fn return_to_an_emptied_leader(stage: &Stage, uncommitted: usize) {
    let end = Offset(4);
    stage.write(2).await;
    stage.cut(A, &[B, C]);
    stage.append(uncommitted).await;
    assert_eq!(stage.log(A, TOPIC, Log::high_watermark), Offset(2));
    assert_eq!(stage.log(A, TOPIC, Log::end_offset), Offset(2 + uncommitted as i64));
    stage.kill(A);
    stage.until_leading(TOPIC, B).await;
    stage.heal();
    stage.write(2).await;
    delete_all(stage, end).await;

    stage.start(A);
    stage.until_in_sync(A).await;
}

/// The answer that cuts it has told the session all there is, and the next has no news.
#[test]
fn a_follower_that_is_cut_back_to_where_an_idle_leaders_log_starts_drops_the_rest_and_rejoins() {
    async fn script(stage: Stage) {
        return_to_an_emptied_leader(&stage, 3).await;
        assert_eq!(stage.log(A, TOPIC, Log::end_offset), Offset(4));
        assert_eq!(stage.log(A, TOPIC, Log::size), 0);
    }
    play(|seed| plan(seed, &[]), script);
}

/// The leader has nothing left to compare them with.
#[test]
fn uncommitted_records_that_end_where_the_leaders_log_starts_are_dropped() {
    async fn script(stage: Stage) {
        return_to_an_emptied_leader(&stage, 2).await;
        stage.until("A starts where B does", || stage.log(A, TOPIC, Log::start_offset) == Offset(4)).await;
        assert_eq!(stage.log(A, TOPIC, Log::size), 0);
    }
    play(|seed| plan(seed, &[]), script);
}

/// The move waits for its log to be durable, and no flush is due any more.
#[test]
fn a_move_ends_although_its_log_is_cut_and_grows_again_just_after_it() {
    async fn script(stage: Stage) {
        stage.write(3).await;
        let replica = stage.replica(B, TOPIC).unwrap();
        let from = stage.log(B, TOPIC, |log| log.dir().to_owned());
        let path = if from.starts_with("/data/0") { "/data/1" } else { "/data/0" }.to_owned();
        let topics =
            vec![AlterReplicaLogDirTopic { name: TOPIC.to_owned(), partitions: vec![0], ..Default::default() }];
        let dirs = vec![AlterReplicaLogDir { path, topics, ..Default::default() }];
        let request = AlterReplicaLogDirsRequest { dirs, ..Default::default() };

        // No timing of packets fits so closely around the takeover's flush, so this is done to the log itself.
        let cut_and_grow = async {
            stage.cluster.findings.next(Event::DirectoryMove).await;
            let now_ms = stage.client().unix_ms();
            let last = stage.log(B, TOPIC, |log| log.read_bytes(Offset(2), Bound::LogEnd, 1 << 20).unwrap());
            replica.with_log(|log| log.truncate_to(Offset(2), now_ms).unwrap());
            while !stage.log(B, TOPIC, Log::is_named_durably) {
                stage.sleep(Duration::from_micros(10)).await;
            }
            replica.with_log(|log| {
                log.append_as_follower(&last, log.latest_epoch().unwrap(), now_ms).unwrap();
                assert!(log.dir() != from && log.recovery_point() < log.end_offset() && !log.wants_flush(now_ms));
            })
        };
        let (answer, was_open) = futures::future::join(stage.call(B, &request, 2), cut_and_grow).await;
        assert_eq!(answer.unwrap().results[0].partitions[0].error_code, ErrorCode::NONE);
        assert!(was_open.is_some());

        let exists = |dir: &Path| stage.cluster.machines[&B].disk.list(dir).is_ok();
        stage.until("the old log is deleted", || !exists(&from)).await;
    }
    play(|seed| plan(seed, &[("log.dirs", "/data/0,/data/1")]), script);
}
