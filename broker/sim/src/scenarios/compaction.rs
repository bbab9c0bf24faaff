//! Replicas of a compacted topic that miss a tombstone or a marker.

use kraftd_log::{Bound, Log};
use kraftd_wire::batch::{Scratch, batches};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::requests::WRITER;
use super::{A, B, C, D, E, SECOND, Stage, play};
use crate::checks::{Entry, Key, TransactionId};
use crate::damage::Target;
use crate::executor::Freeze;
use crate::plan::{Compaction, Plan, TABLE};
use crate::workload::table::{self, Writer};
use crate::workload::transactions::Transactor;
use crate::workload::{self, admin};

const DELETED: Key = 1000;
const IN_TRANSACTION: Key = 1001;
const KEPT: Key = 1002;
const FILLER: Key = 1003;

fn plan(seed: u64) -> Plan {
    let table = Some(Compaction { delete_retention_ms: 1000, ends_after: None });
    Plan { table, brokers: vec![A, B, C, D, E], ..super::plan(seed, &[("log.cleaner.backoff.ms", "1000")]) }
}

/// The table on A, B and C, with a key that will be deleted, one that stays, and a transaction that is open.
struct Scene {
    stage: Stage,
    writer: Writer,
    transactor: Transactor,
    transaction: TransactionId,
}

impl Scene {
    async fn set(stage: &Stage) -> Self {
        admin::create_topic(&mut stage.client(), TABLE, 1).await;
        stage.until("the table exists", || stage.image().topic(TABLE).is_some()).await;
        stage.reassign(&table::partition(), [A, B, C]).await;
        stage.elect(TABLE, A).await;
        let mut writer = Writer::new(stage.client()).await;
        writer.write(&[put(DELETED), put(KEPT)]).await;
        let mut transactor = Transactor::new(stage.client(), WRITER + 1);
        transactor.init().await;
        stage.reassign(&TopicPartition::new("__transaction_state", 0), [A, B, C]).await;
        let transaction = transactor.begin().await.unwrap();
        transactor.write_table(&[Entry { transaction: Some(transaction), ..put(IN_TRANSACTION) }]).await.unwrap();
        assert_eq!(stage.log(A, TABLE, Log::last_stable_offset), Offset(2));
        Self { stage: stage.clone(), writer, transactor, transaction }
    }

    /// Ends the transaction and deletes the keys, and writes on until the leader has no trace of any of that.
    async fn outlast_retention(&mut self, commit: bool) {
        self.transactor.finish(self.transaction, commit).await.unwrap();
        self.stage
            .until("the marker is written", || self.stage.log(A, TABLE, Log::last_stable_offset) > Offset(2))
            .await;
        let delete = |key| Entry { deletes: true, ..put(key) };
        let deletions = if commit { vec![delete(DELETED), delete(IN_TRANSACTION)] } else { vec![delete(DELETED)] };
        self.writer.write(&deletions).await;
        let end = self.stage.log(A, TABLE, Log::end_offset);
        // A producer's last batch stays, even if empty, and keeps its marker with it.
        let next = self.transactor.begin().await.unwrap();
        self.transactor.write_table(&[Entry { transaction: Some(next), ..put(FILLER) }]).await.unwrap();
        self.transactor.finish(next, true).await.unwrap();
        while self.records_below(A, end) != [Offset(1)] {
            self.writer.write(&[put(FILLER)]).await;
            self.stage.sleep(SECOND).await;
        }
    }

    /// The offsets of the records and markers that a replica still has.
    fn records_below(&self, broker: NodeId, end: Offset) -> Vec<Offset> {
        let mut offsets = Vec::new();
        let mut next = Offset(0);
        while next < end {
            let bytes = self.stage.log(broker, TABLE, |log| log.read_bytes(next, Bound::LogEnd, 1 << 20).unwrap());
            assert!(!bytes.is_empty());
            for batch in batches(&bytes).map(Result::unwrap) {
                offsets.extend(batch.records(&mut Scratch::default()).unwrap().map(|record| record.unwrap().offset));
                next = batch.next_offset();
            }
        }
        offsets.retain(|offset| *offset < end);
        offsets
    }

    /// Has `broker` lead as soon as it may, and reads every replica.
    async fn audit_under(&self, broker: NodeId) {
        self.stage.until_in_sync(broker).await;
        self.stage.elect(TABLE, broker).await;
        workload::audit(&self.stage.cluster).await;
    }
}

fn put(key: Key) -> Entry {
    Entry { key, deletes: false, transaction: None }
}

async fn return_after_retention(stage: Stage, commit: bool) {
    let mut scene = Scene::set(&stage).await;
    assert_eq!(scene.records_below(B, Offset(3)), [0, 1, 2].map(Offset));
    stage.cluster.stop_cleanly(B).await;
    scene.outlast_retention(commit).await;
    stage.start(B);
    scene.audit_under(B).await;
}

#[test]
fn a_follower_that_missed_a_tombstone_and_an_abort_brings_nothing_back() {
    play(plan, |stage| return_after_retention(stage, false));
}

#[test]
fn a_follower_that_missed_a_commit_does_not_hold_its_last_stable_offset() {
    play(plan, |stage| return_after_retention(stage, true));
}

#[test]
fn a_first_copy_that_is_slower_than_retention_brings_nothing_back() {
    async fn script(stage: Stage) {
        let mut scene = Scene::set(&stage).await;
        // It copies, but the reassignment cannot end without E.
        stage.cut(E, &[A, B, C]);
        admin::reassign_to(&mut stage.client(), &table::partition(), Some(vec![A, D, E])).await;
        let end_of_copy = || stage.replica(D, TABLE)?.inspect(Log::end_offset);
        stage.until("D has the first records", || end_of_copy() == Some(Offset(3))).await;
        stage.cut(D, &[A, B, C]);
        scene.outlast_retention(false).await;
        assert_eq!(scene.records_below(D, Offset(3)), [0, 1, 2].map(Offset));
        stage.heal();
        stage.until("the reassignment ends", || stage.state(TABLE).replicas == [A, D, E]).await;
        scene.audit_under(D).await;
    }
    play(|seed| Plan { short_timeouts: true, ..plan(seed) }, script);
}

/// B's cleaner is behind, so its old records need the tombstone and the marker that the others' copies lack.
#[test]
fn repairing_a_compacted_replica_brings_nothing_back() {
    async fn script(stage: Stage) {
        let mut scene = Scene::set(&stage).await;
        stage.cluster.executor.freeze(B, Freeze::Background);
        stage.sleep(2 * SECOND).await;
        scene.outlast_retention(false).await;
        assert_eq!(scene.records_below(B, Offset(3)), [0, 1, 2].map(Offset));
        let segments = stage.files(B, &table::partition(), Target::Segment);
        stage.flip(&segments[1], segments[1].earlier.len() - 1, 0);
        stage.until("B finds the damage", || stage.replica(B, TABLE).unwrap().is_damaged()).await;
        stage.cluster.executor.thaw(B, Freeze::Background);
        stage.until_mended(B).await;
        scene.audit_under(B).await;
    }
    play(plan, script);
}

#[test]
fn the_gaps_of_a_topic_that_is_no_longer_compacted_are_copied_and_read() {
    async fn script(stage: Stage) {
        let mut scene = Scene::set(&stage).await;
        scene.outlast_retention(false).await;
        admin::configure(&mut stage.client(), TABLE, "cleanup.policy", "delete").await;
        stage.until("A no longer compacts", || !stage.log(A, TABLE, |log| log.settings().rules.compacted)).await;
        stage.reassign(&table::partition(), [A, D, E]).await;
        assert_eq!(scene.records_below(D, Offset(5)), [Offset(1)]);
        stage.kill(D);
        stage.start(D);
        scene.audit_under(D).await;
    }
    play(plan, script);
}

/// A compacted log is flushed when it is created, before it is given its topic's id.
#[test]
fn a_log_that_was_empty_at_a_clean_stop_syncs_its_topic_id_with_its_first_records() {
    async fn script(stage: Stage) {
        admin::create_topic(&mut stage.client(), TABLE, 1).await;
        stage.until("B has the table", || stage.replica(B, TABLE).is_some()).await;
        stage.cluster.stop_cleanly(B).await;
        stage.start(B);
        stage.until_in_sync(B).await;
        Writer::new(stage.client()).await.write(&[put(KEPT)]).await;
        let id = || stage.files(B, &table::partition(), Target::PartitionMetadata).pop().map(|file| file.earlier);
        let before = id();
        stage.lose_power(B);
        assert!(before.is_some() && id() == before);
    }
    play(|seed| Plan { brokers: vec![A, B, C], synced_writes: true, ..plan(seed) }, script);
}
