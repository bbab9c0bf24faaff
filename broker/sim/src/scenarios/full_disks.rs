//! Disks that fill beyond what a reserve can help, or together.

use kraftd_log::{Disk, Log};

use super::{A, B, C, CONTROLLER, SECOND, Stage, TOPIC, plan, play};
use crate::checks::Event;
use crate::disk::DATA_ROOT;
use crate::network::{Effect, Impairment};
use crate::volumes::{Filler, METADATA_ROOT};

#[test]
fn the_only_voter_waits_for_room_when_its_reserve_is_taken_also_after_a_restart() {
    async fn script(stage: Stage) {
        stage.start_clients().await;
        let readiness = || stage.cluster.machines[&CONTROLLER].node().map(|node| node.readiness());
        let waits = || readiness() == Some(Err("waiting for room on the disk of its metadata log"));
        stage.fill(CONTROLLER, METADATA_ROOT, Filler::Greedy);
        stage.until("it waits", waits).await;
        stage.make_room();
        stage.until("it is back", || readiness() == Some(Ok(()))).await;

        stage.fill(CONTROLLER, METADATA_ROOT, Filler::Greedy);
        stage.kill(CONTROLLER);
        stage.start(CONTROLLER);
        stage.until("it waits again", waits).await;
        stage.make_room();
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_broker_that_cannot_store_the_metadata_is_fenced() {
    async fn script(stage: Stage) {
        stage.fill(A, METADATA_ROOT, Filler::Greedy);
        stage.until("another broker leads", || stage.state(TOPIC).leader == B).await;
        assert!(stage.cluster.is_running(A) && stage.count(Event::BrokerFenced) == 1);
        stage.make_room();
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_full_leader_hands_over_to_the_one_replica_with_room_and_both_stay_in_the_isr() {
    async fn script(stage: Stage) {
        stage.sleep(2 * SECOND).await;
        [A, B].into_iter().for_each(|broker| stage.fill(broker, DATA_ROOT, Filler::Once));
        stage.until("C leads", || stage.state(TOPIC).leader == C).await;
        stage.until("the ISR is whole", || stage.state(TOPIC).isr.len() == 3).await;
        let epoch = stage.state(TOPIC).leader_epoch;
        stage.sleep(20 * SECOND).await;
        assert_eq!(stage.state(TOPIC).leader_epoch, epoch);
        stage.make_room();
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn replicas_that_fill_together_keep_their_leader_and_their_isr() {
    async fn script(stage: Stage) {
        stage.sleep(2 * SECOND).await;
        let before = stage.state(TOPIC);
        [A, B, C].into_iter().for_each(|broker| stage.fill(broker, DATA_ROOT, Filler::Once));
        let is_full = |broker| stage.replica(broker, TOPIC).is_some_and(|replica| replica.is_disk_full());
        stage.until("all are full", || [A, B, C].into_iter().all(is_full)).await;
        stage.sleep(20 * SECOND).await;
        assert_eq!(stage.state(TOPIC), before);
        stage.make_room();
    }
    play(|seed| plan(seed, &[]), script);
}

/// A replica that stands aside has another fetcher, whose last fetch can outlast that.
#[test]
fn a_late_answer_to_a_replica_that_stood_aside_cuts_no_committed_record() {
    async fn script(stage: Stage) {
        stage.write(2).await;
        stage.cut(A, &[B, C]);
        stage.append(1).await;
        stage.elect(TOPIC, B).await;
        stage.append(1).await;
        stage.until("A has left the ISR", || !stage.state(TOPIC).isr.contains(&A)).await;
        assert_eq!(stage.log(A, TOPIC, Log::end_offset), stage.log(B, TOPIC, Log::end_offset));

        let is_full = || stage.replica(A, TOPIC).is_some_and(|replica| replica.is_disk_full());
        stage.fill(A, DATA_ROOT, Filler::Once);
        stage.until("A is full", is_full).await;
        stage.sleep(3 * SECOND).await;
        stage.make_room();
        stage.until("A has room", || !is_full()).await;
        // Only what the cut has held is delayed, and not the first fetch that follows.
        stage.heal();
        let slowness = Impairment { sides: [vec![A], vec![B]], effect: Effect::Delay(3 * SECOND) };
        stage.cluster.network.impair(slowness, SECOND / 500).await;
        stage.sleep(5 * SECOND).await;

        let files = stage.log(A, TOPIC, |log| stage.cluster.machines[&A].disk.list(log.dir())).unwrap();
        assert!(!files.iter().any(|file| file.name.ends_with(".cut")), "A has cut a committed record");
        stage.until_in_sync(A).await;
    }
    play(|seed| plan(seed, &[]), script);
}
