//! Files that are damaged or missing, and their repair.

use kraftd_log::Log;
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use super::requests::{WRITER, partition};
use super::{A, B, C, CONTROLLER, D, E, SECOND, Stage, TOPIC, plan, play};
use crate::damage::{BASE_OFFSET, Target, Victim, Wound, batch_starts};
use crate::plan::Plan;
use crate::workload::transactions::Transactor;
use crate::workload::{self, admin, producer};

/// Where a batch has the lowest byte of its base offset, its length, the lowest byte of its epoch, and a high
/// byte of its last offset's delta.
const LOW_BASE_OFFSET: usize = BASE_OFFSET.end - 1;
const LENGTH: usize = 10;
const LOW_EPOCH: usize = 15;
const LAST_OFFSET_DELTA: usize = 24;
const ROLLS: (&str, &str) = ("log.roll.ms", "1000");

impl Stage {
    /// The files of that kind, oldest first.
    pub fn files(&self, broker: NodeId, name: &TopicPartition, target: Target) -> Vec<Victim> {
        Victim::all(&self.cluster, broker, name, target)
    }

    pub fn flip(&self, file: &Victim, byte: usize, bit: u8) {
        let mut bytes = file.earlier.clone();
        bytes[byte] ^= 1 << bit;
        file.replace(&self.cluster, Some(&bytes), "has a flipped bit").expect("the file exists");
    }

    /// Flips a bit in the header of the batch at that place in the segment at that place.
    fn flip_batch(&self, broker: NodeId, (segment, batch): (usize, usize), byte: usize, bit: u8) {
        let file = &self.files(broker, &partition(), Target::Segment)[segment];
        self.flip(file, batch_starts(&file.earlier)[batch] + byte, bit);
    }

    pub fn is_damaged(&self, broker: NodeId) -> bool {
        self.cluster.logs.lock().is_rotten(broker, &self.image())
    }

    pub async fn until_mended(&self, broker: NodeId) {
        self.until("the damage is mended", || !self.is_damaged(broker)).await;
    }

    /// Gives the partition these replicas, and waits until they have it.
    pub async fn reassign(&self, name: &TopicPartition, replicas: [NodeId; 3]) {
        admin::reassign_to(&mut self.client(), name, Some(replicas.to_vec())).await;
        self.until("the reassignment ends", || self.state(&name.topic).replicas == replicas).await;
    }

    /// Writes four segments of four batches.
    async fn write_segments(&self) {
        for _ in 0..4 {
            self.write(4).await;
            self.sleep(2 * SECOND).await;
        }
        assert!([A, B, C].iter().all(|id| self.files(*id, &partition(), Target::Segment).len() == 4));
    }

    /// Cuts `follower` off from the other brokers, until it has left the ISR.
    async fn drop_from_isr(&self, follower: NodeId) {
        self.cut(follower, &[A, B, C]);
        self.append(1).await;
        self.until("the follower has left the ISR", || !self.state(TOPIC).isr.contains(&follower)).await;
    }

    /// Restarts B after `harm` has had its files, has it lead, and reads everything from it at once.
    async fn lead_after(&self, harm: impl FnOnce()) {
        self.cluster.stop_cleanly(B).await;
        harm();
        assert!(self.is_damaged(B));
        self.start(B);
        self.until_in_sync(B).await;
        self.elect(TOPIC, B).await;
        workload::audit(&self.cluster).await;
        self.until_mended(B).await;
    }
}

#[test]
fn a_time_index_that_ages_a_segment_deletes_no_record() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        let age_by_decades = || {
            let index = &stage.files(B, &partition(), Target::TimeIndex)[0];
            let byte = index.earlier.len() - 10;
            assert_eq!(index.earlier[byte], 1, "this is bit 40 of the last entry's time");
            stage.flip(index, byte, 0);
        };
        stage.lead_after(age_by_decades).await;
        assert_eq!([A, B, C].map(|id| stage.log(id, TOPIC, Log::start_offset)), [Offset(0); 3]);
    }
    play(|seed| plan(seed, &[ROLLS, ("log.retention.check.interval.ms", "100")]), script);
}

#[test]
fn a_follower_truncates_just_after_a_batch_whose_base_offset_has_flipped() {
    async fn script(stage: Stage) {
        stage.write(3).await;
        stage.cut(A, &[B, C]);
        stage.append(2).await;
        stage.elect(TOPIC, B).await;
        assert_eq!(stage.log(A, TOPIC, |log| (log.high_watermark(), log.end_offset())), (Offset(3), Offset(5)));
        stage.flip_batch(A, (0, 2), LOW_BASE_OFFSET, 1);
        stage.heal();
        stage.write(1).await;
        stage.until_mended(A).await;
        let epoch = stage.log(B, TOPIC, |log| log.epoch_at(Offset(3)));
        stage.until("A has B's record", || stage.log(A, TOPIC, |log| log.epoch_at(Offset(3))) == epoch).await;
    }
    play(|seed| plan(seed, &[]), script);
}

/// Nobody else has the damaged record, and it was never committed.
async fn followers_get_past_damage_in_the_only_replica_in_sync(stage: Stage) {
    stage.write(2).await;
    stage.drop_from_isr(C).await;
    stage.drop_from_isr(B).await;
    stage.append(2).await;
    let state = stage.state(TOPIC);
    assert_eq!(state.isr, [A]);
    assert_eq!(state.elr.contains(&B), stage.cluster.plan.has_eligible_leader_replicas());
    assert_eq!(stage.log(B, TOPIC, Log::end_offset), Offset(3));
    stage.flip_batch(A, (0, 4), LENGTH, 6);
    stage.heal();
    stage.until("every replica is in sync", || stage.state(TOPIC).isr.len() == 3).await;
    stage.until_mended(A).await;
}

#[test]
fn an_eligible_follower_gets_past_damage_in_the_only_replica_in_sync() {
    play(|seed| plan(seed, &[]), followers_get_past_damage_in_the_only_replica_in_sync);
}

#[test]
fn a_follower_that_is_not_eligible_gets_past_it_too() {
    let plan = |seed| Plan { release: Some("3.9"), ..plan(seed, &[]) };
    play(plan, followers_get_past_damage_in_the_only_replica_in_sync);
}

/// The leader hears of no change to the ISR, so it would wait for a replica that had left and cut its log.
#[test]
fn a_repair_holds_no_writes_on_a_leader_that_is_cut_off_from_the_controller() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        stage.cut(A, &[CONTROLLER]);
        stage.flip_batch(B, (1, 1), LAST_OFFSET_DELTA, 0);
        stage.until_mended(B).await;
        let began = stage.elapsed();
        stage.write(2).await;
        assert!(stage.elapsed() - began < SECOND);
        assert_eq!(stage.state(TOPIC).leader, A);
    }
    play(|seed| plan(seed, &[ROLLS, ("broker.session.timeout.ms", "60000")]), script);
}

#[test]
fn a_move_copies_every_record_although_a_last_offset_or_a_base_offset_has_flipped() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        for (byte, bit) in [(LAST_OFFSET_DELTA, 0), (LOW_BASE_OFFSET, 1)] {
            let is_in = |dir: &str| stage.log(B, TOPIC, |log| log.dir().starts_with(dir));
            let other = if is_in("/data/0") { "/data/1" } else { "/data/0" };
            stage.flip_batch(B, (1, 1), byte, bit);
            admin::move_to(&mut stage.client(), &partition(), B, other.as_ref()).await;
            stage.until("the log has moved", || is_in(other)).await;
            stage.until_mended(B).await;
            assert_eq!(stage.log(B, TOPIC, Log::size), stage.log(A, TOPIC, Log::size));
        }
    }
    play(|seed| plan(seed, &[ROLLS, ("log.dirs", "/data/0,/data/1")]), script);
}

/// The flip leaves a gap that a new replica could take for one of compaction's, while the sound copies are dropped.
#[test]
fn new_replicas_do_not_copy_the_gap_that_a_flipped_base_offset_leaves() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        let size = stage.log(A, TOPIC, Log::size);
        // Offset 5 becomes 7, the last of its segment.
        stage.flip_batch(A, (1, 1), LOW_BASE_OFFSET, 1);
        stage.reassign(&partition(), [A, D, E]).await;
        stage.until_mended(A).await;
        assert_eq!([A, D, E].map(|id| stage.log(id, TOPIC, Log::size)), [size; 3]);
    }
    for fetch_bytes in ["1", "1048576"] {
        let settings = [ROLLS, ("replica.fetch.max.bytes", fetch_bytes)];
        play(|seed| Plan { brokers: vec![A, B, C, D, E], ..plan(seed, &settings) }, script);
    }
}

#[test]
fn a_replica_that_lacks_an_old_segment_lets_no_consumer_skip_it() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        for segment in [1, 0] {
            let remove =
                || stage.files(B, &partition(), Target::Segment)[segment].replace(&stage.cluster, None, "is gone");
            stage.lead_after(|| remove().unwrap()).await;
        }
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}

#[test]
fn a_lost_or_wrong_index_of_aborted_transactions_shows_no_aborted_record() {
    async fn script(stage: Stage) {
        let mut transactor = Transactor::new(stage.client(), WRITER + 1);
        transactor.init().await;
        for commit in [false, true, false] {
            let transaction = transactor.begin().await.unwrap();
            transactor.finish(transaction, commit).await.unwrap();
        }
        stage.sleep(2 * SECOND).await;
        stage.write(1).await;
        let index = || stage.files(B, &partition(), Target::TransactionIndex).swap_remove(0);
        let mut rng = stage.client().rng;
        for wound in [Wound::Missing, Wound::CutShort] {
            stage.lead_after(|| index().wound(&stage.cluster, wound, &mut rng).unwrap()).await;
        }
        // The lowest bytes of the first entry's producer id and first offset.
        for byte in [9, 17] {
            stage.lead_after(|| stage.flip(&index(), byte, 0)).await;
        }
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}

/// Should the leader's disk be lost, this replica has all that is left.
#[test]
fn a_damaged_replica_stays_eligible_and_cuts_nothing_while_it_reaches_no_other_copy() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        stage.drop_from_isr(C).await;
        stage.drop_from_isr(B).await;
        assert_eq!(stage.state(TOPIC).elr, [B]);
        stage.flip_batch(B, (1, 1), LAST_OFFSET_DELTA, 0);
        let sizes = || Vec::from_iter(stage.files(B, &partition(), Target::Segment).iter().map(|it| it.earlier.len()));
        let before = sizes();
        stage.until("B finds the damage", || stage.replica(B, TOPIC).unwrap().is_damaged()).await;
        for _ in 0..600 {
            stage.sleep(SECOND / 10).await;
            assert_eq!((stage.state(TOPIC).elr, sizes()), (vec![B], before.clone()));
        }
        stage.heal();
        stage.until_mended(B).await;
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}

/// It was the last to stop, so the controller would elect it on its word that it stopped cleanly.
#[test]
fn a_replica_that_loses_its_newest_segment_after_a_clean_stop_is_not_elected() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        for broker in [C, B, A] {
            stage.cluster.stop_cleanly(broker).await;
        }
        assert!(stage.state(TOPIC).elr.contains(&A) && stage.state(TOPIC).elr.contains(&B));
        stage.files(A, &partition(), Target::Segment)[3].replace(&stage.cluster, None, "is gone").unwrap();
        stage.start(A);
        stage.until("A is no longer eligible", || !stage.state(TOPIC).elr.contains(&A)).await;
        stage.start(B);
        stage.until_leading(TOPIC, B).await;
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}

/// No batch follows it, so a recovery cannot tell that it is wrong.
#[test]
fn a_follower_drops_a_batch_whose_epoch_has_yet_to_begin() {
    async fn script(stage: Stage) {
        stage.write(3).await;
        stage.kill(B);
        stage.flip_batch(B, (0, 2), LOW_EPOCH, 6);
        stage.start(B);
        stage.until_in_sync(B).await;
        stage.until_mended(B).await;
        assert_eq!(stage.log(B, TOPIC, Log::latest_epoch), Some(LeaderEpoch(0)));
    }
    play(|seed| plan(seed, &[]), script);
}

/// Only a start reads most of them, so that would be too late to notice.
#[test]
fn any_file_that_goes_missing_under_a_running_node_comes_back() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        for target in
            [Target::Segment, Target::OffsetIndex, Target::LeaderEpochs, Target::PartitionMetadata, Target::Seals]
        {
            let files = || stage.files(B, &partition(), target);
            let count = files().len();
            files().pop().unwrap().replace(&stage.cluster, None, "is gone").unwrap();
            stage.until("the file is back", || files().len() == count).await;
            stage.until_mended(B).await;
        }
    }
    play(|seed| plan(seed, &[ROLLS, ("log.index.interval.bytes", "1")]), script);
}

/// A log of one segment has no seals, and its files then look as if retention had removed the first.
#[test]
fn a_first_segment_that_is_lost_before_its_seal_moves_no_start() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        let remove = |target| stage.files(B, &partition(), target)[0].replace(&stage.cluster, None, "is gone");
        stage.lead_after(|| remove(Target::Seals).and(remove(Target::Segment)).unwrap()).await;
        assert_eq!([A, B, C].map(|id| stage.log(id, TOPIC, Log::start_offset)), [Offset(0); 3]);
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}

#[test]
fn a_lost_tail_that_ends_inside_a_batch_of_the_next_leader_is_cut() {
    async fn script(stage: Stage) {
        stage.write(2).await;
        stage.cut(A, &[B, C]);
        stage.append(1).await;
        stage.cluster.stop_cleanly(A).await;
        stage.files(A, &partition(), Target::Segment)[0].replace(&stage.cluster, None, "is gone").unwrap();
        stage.until_leading(TOPIC, B).await;
        let batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE);
        let request = producer::request(&partition(), producer::fill(&mut stage.client(), batch, WRITER + 1, 0..2));
        assert_eq!(producer::send(&mut stage.client(), &partition(), &request, 12).await, Ok(Offset(2)));
        stage.heal();
        stage.start(A);
        stage.until_mended(A).await;
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_history_of_epochs_from_before_the_first_record_is_rebuilt() {
    async fn script(stage: Stage) {
        stage.write_segments().await;
        let epochs = || stage.files(B, &partition(), Target::LeaderEpochs).swap_remove(0);
        stage.lead_after(|| epochs().replace(&stage.cluster, Some(b"0\n0\n"), "is empty").unwrap()).await;
        assert_eq!(stage.log(B, TOPIC, |log| log.epoch_at(Offset(0))), Some(LeaderEpoch(0)));
    }
    play(|seed| plan(seed, &[ROLLS]), script);
}
