//! Reads of closed segments, which leave the partition's lock free while they wait for the disk.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_coordinator::group::OFFSETS_TOPIC;
use kraftd_log::{Bound, Log};
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{FetchRequest, ListOffsetsRequest};
use kraftd_wire::{ErrorCode, NodeId, Offset};
use parking_lot::Mutex;

use super::coordinators::commit_for_good;
use super::{A, B, C, SECOND, Stage, TOPIC, plan, play};
use crate::host::EPOCH_MS;

const CONSUMER: NodeId = NodeId::NONE;
/// It reads up to the log's end.
const INSPECTOR: NodeId = NodeId(-3);
const MAX_TIMESTAMP: i64 = -3;

/// How many reads of a replica's files there were.
#[derive(Debug, Clone, Copy, Default)]
struct Reads {
    free: usize,
    locked: usize,
}

impl Reads {
    fn were_all_free(self) -> bool {
        self.free > 0 && self.locked == 0
    }
}

/// Counts A's reads of `topic` during `work`. Before each that leaves the lock free, `meddle` gets the log.
async fn watch<T>(stage: &Stage, topic: &str, meddle: fn(&mut Log), work: impl Future<Output = T>) -> (T, Reads) {
    let replica = stage.replica(A, topic).unwrap();
    let dir = stage.log(A, topic, |log| log.dir().to_owned());
    let reads = Arc::new(Mutex::new(Reads::default()));
    let counted = reads.clone();
    let on_read = move |path: &Path| match path.starts_with(&dir) {
        true if replica.is_locked() => counted.lock().locked += 1,
        true => {
            counted.lock().free += 1;
            replica.with_log(meddle);
        }
        false => {}
    };
    let tap = &stage.cluster.machines[&A].tap;
    tap.set(Some(Box::new(on_read)));
    let outcome = work.await;
    tap.set(None);
    (outcome, *reads.lock())
}

fn close_segment(stage: &Stage, topic: &str) {
    let now_ms = stage.client().unix_ms();
    let close = |log: &mut Log| log.close_segment(log.segments().last().unwrap().base_offset, now_ms).unwrap();
    stage.replica(A, topic).unwrap().with_log(close);
}

/// Commits four records, and gives those from offset 1 on. They lie in a closed segment.
async fn write_cold(stage: &Stage) -> Bytes {
    stage.write(4).await;
    close_segment(stage, TOPIC);
    stage.log(A, TOPIC, |log| log.read_bytes(Offset(1), Bound::LogEnd, 1 << 20).unwrap())
}

async fn fetch(stage: &Stage, replica_id: NodeId, fetch_offset: Offset) -> Result<Bytes, ErrorCode> {
    let partitions = vec![FetchPartition { fetch_offset, partition_max_bytes: 1 << 20, ..Default::default() }];
    let topics = vec![FetchTopic { topic: TOPIC.to_owned(), partitions, ..Default::default() }];
    let request = FetchRequest { replica_id, isolation_level: 1, topics, ..Default::default() };
    let data = stage.call(A, &request, 12).await.unwrap().responses.remove(0).partitions.remove(0);
    data.error_code.into_result().map(|()| data.records.unwrap().into_bytes().unwrap())
}

async fn list_offset(stage: &Stage, timestamp: i64) -> Offset {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.to_owned(), partitions, ..Default::default() }];
    let request = ListOffsetsRequest { replica_id: CONSUMER, topics, ..Default::default() };
    stage.call(A, &request, 7).await.unwrap().topics[0].partitions[0].offset
}

#[test]
fn fetches_and_searches_by_time_read_files_while_the_lock_is_free() {
    async fn script(stage: Stage) {
        let records = write_cold(&stage).await;
        let (fetched, reads) = watch(&stage, TOPIC, |_| {}, fetch(&stage, CONSUMER, Offset(1))).await;
        assert_eq!(fetched, Ok(records));
        assert!(reads.were_all_free(), "{reads:?}");

        let latest = stage.log(A, TOPIC, |log| log.view(Bound::LogEnd).offset_of_max_timestamp().unwrap().unwrap());
        for (timestamp, expected) in [(0, Offset(0)), (MAX_TIMESTAMP, latest.offset)] {
            let (found, reads) = watch(&stage, TOPIC, |_| {}, list_offset(&stage, timestamp)).await;
            assert_eq!(found, expected);
            assert!(reads.were_all_free(), "{reads:?}");
        }
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_coordinator_loads_while_the_lock_is_free() {
    async fn script(stage: Stage) {
        commit_for_good(&stage, "first").await;
        stage.elect(OFFSETS_TOPIC, B).await;
        commit_for_good(&stage, "second").await;
        // The simulator's own checks read, under the lock, what a replica has just learned to be committed.
        let end = stage.log(B, OFFSETS_TOPIC, Log::end_offset);
        stage.until("A knows of the commit", || stage.log(A, OFFSETS_TOPIC, Log::high_watermark) == end).await;
        let take_over = async {
            stage.elect(OFFSETS_TOPIC, A).await;
            stage.sleep(SECOND).await;
        };
        let ((), reads) = watch(&stage, OFFSETS_TOPIC, |_| {}, take_over).await;
        assert!(reads.were_all_free(), "{reads:?}");
    }
    play(|seed| plan(seed, &[]), script);
}

/// The file ends under the reader, which looks like damage.
#[test]
fn a_fetch_of_records_that_are_cut_in_the_middle_of_it_is_out_of_range() {
    async fn script(stage: Stage) {
        stage.write(2).await;
        stage.cut(A, &[B, C]);
        stage.append(3).await;
        close_segment(&stage, TOPIC);
        let cut = |log: &mut Log| log.truncate_to(Offset(2), EPOCH_MS).unwrap();
        let (fetched, reads) = watch(&stage, TOPIC, cut, fetch(&stage, INSPECTOR, Offset(3))).await;
        assert_eq!(fetched, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
        assert!(reads.were_all_free(), "{reads:?}");
        // No leader cuts its own log, and its followers must not go on in that epoch.
        stage.kill(A);
        stage.until_leading(TOPIC, B).await;
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_read_that_is_overtaken_again_and_again_ends_under_the_lock() {
    async fn script(stage: Stage) {
        let records = write_cold(&stage).await;
        // A flush of the closed segment would be cancelled too.
        stage.sleep(SECOND).await;
        let (fetched, reads) = watch(&stage, TOPIC, Log::cancel_jobs, fetch(&stage, CONSUMER, Offset(1))).await;
        assert_eq!(fetched, Ok(records));
        assert!(reads.free > 0 && reads.locked > 0, "{reads:?}");
    }
    play(|seed| plan(seed, &[]), script);
}
