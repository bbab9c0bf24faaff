//! Operations: their order, their appends, and when their answers leave.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_metadata::Image;
use kraftd_protocol::TopicRecord;
use kraftd_wire::batch::{BatchBuilder, Marker, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId, Uuid};

use super::bench::{Bench, COMMIT_TIMEOUT, Caller, Log, Verdict};
use super::toy::record;
use crate::runtime::{Action, AppendError, Outcome, ProducerWrite, View};

const SECOND: Duration = Duration::from_secs(1);
const PRODUCER: Producer = Producer { id: ProducerId(7), epoch: 0 };

fn in_transaction(name: &str, count: i64) -> Bytes {
    let record = record(name, Some(count));
    let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(PRODUCER, 0).transactional();
    batch.push(0, Some(&record.key), record.value.as_deref());
    batch.finish()
}

fn commit_marker() -> Bytes {
    Marker { commit: true, coordinator_epoch: 0 }.to_batch(PRODUCER, 0)
}

impl Bench {
    fn queue_increment(&mut self, name: &'static str) -> Caller<i64> {
        self.queue(move |counters, _| Outcome::OnceCommitted(counters.increment(name)))
    }

    fn queue_batch(&mut self, batch: Bytes, check: Verdict) -> Caller<()> {
        self.queue(move |_, _| Outcome::OnceAppended((), ProducerWrite { batch, check }))
    }

    fn lease(&mut self, name: &'static str, duration: Duration) -> Caller<()> {
        self.queue(move |counters, now| {
            counters.lease(name, now.instant + duration);
            Outcome::AtOnce(())
        })
    }
}

#[test]
fn appends_overlap_and_each_answer_and_effect_waits_for_its_own() {
    let mut bench = Bench::new();
    let first = bench.increment("a");
    let second = bench.increment("a");
    assert_eq!(bench.log.end(), Offset(2));
    assert_eq!(first.answer(), None);
    assert!(bench.effects.is_empty());

    bench.commit_below(1);
    assert_eq!([first.answer(), second.answer()], [Some(Ok(1)), None]);
    assert_eq!(bench.effects, [1]);
    bench.commit_below(2);
    assert_eq!(second.answer(), Some(Ok(2)));
    assert_eq!(bench.effects, [1, 2]);
}

#[test]
fn operations_that_arrive_together_share_a_batch() {
    let mut bench = Bench::new();
    let _callers = ["a", "b", "c"].map(|name| bench.queue_increment(name));
    bench.poll();
    assert_eq!(bench.log.batches.len(), 1);
    assert_eq!(bench.log.end(), Offset(3));
}

#[test]
fn a_round_of_several_batches_is_committed_with_its_last() {
    let mut bench = Bench::new();
    let caller = bench.run(|counters, _| Outcome::OnceCommitted((0..200).map(|_| counters.increment("a")).max()));
    assert!(bench.log.batches.len() > 1);
    bench.commit_below(199);
    assert_eq!(caller.answer(), None);
    bench.commit_below(200);
    assert_eq!(caller.answer(), Some(Ok(Some(200))));
}

#[test]
fn an_operation_that_writes_nothing_waits_for_what_it_saw_and_a_refusal_does_not() {
    let mut bench = Bench::new();
    let look = |bench: &mut Bench| bench.run(|counters, _| Outcome::unless_refused(Ok::<_, ()>(counters.get("a"))));
    assert_eq!(look(&mut bench).answer(), Some(Ok(Ok(0))));

    bench.increment("a");
    let looked = look(&mut bench);
    let refused = bench.run(|_, _| Outcome::unless_refused(Err::<(), _>("no")));
    assert_eq!(looked.answer(), None);
    assert_eq!(refused.answer(), Some(Ok(Err("no"))));
    bench.commit();
    assert_eq!(looked.answer(), Some(Ok(Ok(1))));
}

#[test]
fn an_operation_can_ask_its_caller_to_wait_longer() {
    let mut bench = Bench::new();
    let caller = bench.run(|counters, _| Outcome::Patiently { answer: counters.increment("a"), patience: 60 * SECOND });
    assert_eq!(caller.deadline(), Some(bench.now.instant + 60 * SECOND));
    assert_eq!(caller.answer(), None);
    bench.commit();
    assert_eq!(caller.answer(), Some(Ok(1)));
}

#[test]
fn an_operation_whose_caller_has_given_up_does_not_run() {
    let mut bench = Bench::new();
    drop(bench.queue_increment("a"));
    bench.poll();
    assert_eq!(bench.log.end(), Offset(0));
}

#[test]
fn a_shard_is_told_the_round_of_its_records_and_when_that_is_committed() {
    let mut bench = Bench::new();
    let round = bench.peek(|counters| counters.log.open);
    bench.increment("a");
    assert!(bench.peek(move |counters| counters.log.open > round && !counters.log.is_committed(round)));
    bench.commit();
    assert!(bench.peek(move |counters| counters.log.is_committed(round)));
}

#[test]
fn below_the_minimum_isr_a_shard_is_told_and_its_records_are_appended_all_the_same() {
    let mut bench = Bench::new();
    bench.driver.handle_isr(true);
    assert!(bench.peek(|counters| counters.log.is_under_min_isr));
    drop(bench.increment("a"));
    bench.wait(60 * SECOND);
    bench.commit();
    assert_eq!(bench.read("a", View::Exact).answer(), Some(Ok(1)));
}

#[test]
fn a_deadline_strikes_after_the_operations_that_were_waiting() {
    let mut bench = Bench::new();
    bench.increment("a");
    let _leased = bench.lease("a", SECOND);
    bench.poll();

    bench.now = bench.now + 2 * SECOND;
    bench.poll();
    let _renewed = bench.lease("a", SECOND);
    bench.driver.handle_timeout();
    assert_eq!(bench.peek(|counters| counters.get("a")), 1);
    bench.wait(SECOND);
    assert_eq!(bench.log.end(), Offset(2), "the tombstone is written without a request");
    assert_eq!(bench.peek(|counters| counters.get("a")), 0);
}

#[test]
fn a_long_stall_drops_only_the_answers_that_no_one_waits_for() {
    fn effects_after_a_stall<const DROPS_EFFECTS: bool>() -> Vec<i64> {
        let mut bench = Bench::<DROPS_EFFECTS>::on(Log::default());
        let answer = Arc::new(());
        let patient = bench.increment("a");
        for _ in 0..100 {
            let answer = answer.clone();
            bench.run(move |counters, _| Outcome::OnceCommitted((counters.increment("a"), answer)));
            bench.wait(SECOND);
        }
        assert!(Arc::strong_count(&answer) <= 1 + 2 * COMMIT_TIMEOUT.as_secs() as usize);
        bench.commit();
        assert_eq!(patient.answer(), Some(Ok(1)));
        bench.effects
    }
    assert_eq!(effects_after_a_stall::<false>(), Vec::from_iter(1..=101));
    assert_eq!(effects_after_a_stall::<true>(), Vec::from_iter(93..=101));
}

#[test]
fn a_producers_batch_takes_its_place_among_the_records_and_is_replayed_at_once() {
    let mut bench = Bench::new();
    let before = bench.queue_increment("a");
    let stored = bench.queue_batch(in_transaction("a", 10), Ok(()));
    let ended = bench.queue_batch(commit_marker(), Ok(()));
    let after = bench.increment("a");
    bench.commit_below(2);
    assert_eq!([stored.answer(), ended.answer()], [Some(Ok(())), None]);
    bench.commit();
    assert_eq!([before.answer(), after.answer()], [Some(Ok(1)), Some(Ok(11))]);

    let mut successor: Bench = Bench::on(bench.log);
    assert_eq!(successor.read("a", View::Exact).answer(), Some(Ok(11)));
}

#[test]
fn a_refused_batch_of_a_producer_leaves_the_shard_as_it_is() {
    let mut bench = Bench::new();
    let fenced = bench.queue_batch(in_transaction("a", 10), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    bench.poll();
    assert_eq!(fenced.answer(), Some(Err(ErrorCode::INVALID_PRODUCER_EPOCH)));

    bench.log.fault = Some(AppendError::DiskFull);
    let without_room = bench.queue_batch(in_transaction("a", 10), Ok(()));
    bench.poll();
    assert_eq!(without_room.answer(), Some(Err(ErrorCode::NOT_COORDINATOR)));
    assert!(bench.peek(|counters| counters.replayed.is_empty()));
    assert_eq!(bench.read("a", View::Exact).answer(), Some(Ok(0)), "nothing waits for those batches");
}

#[test]
fn a_shard_does_not_change_while_an_append_is_out() {
    let mut bench = Bench::new();
    let _stored = bench.queue_batch(in_transaction("a", 10), Ok(()));
    bench.poll();
    let _ended = bench.queue_batch(commit_marker(), Ok(()));
    assert!(matches!(bench.driver.poll(bench.now), Some(Action::Append(_))));

    let mut image = Image::default();
    image.replay(&TopicRecord { name: "a".into(), topic_id: Uuid(1000), ..Default::default() }.into()).unwrap();
    bench.driver.handle_image(&image);
    let seen = bench.run(|counters, _| Outcome::AtOnce(counters.get("a")));
    assert_eq!(seen.answer(), None);
    bench.driver.handle_append(Ok(Offset(2)), bench.now).unwrap();
    bench.poll();
    assert_eq!(seen.answer(), Some(Ok(0)), "the image comes after the marker, and so removes the counter");
}

#[test]
fn on_a_full_disk_an_append_waits_for_room_and_nothing_else_runs() {
    let mut bench = Bench::new();
    let _leased = bench.lease("unused", SECOND);
    bench.log.fault = Some(AppendError::DiskFull);
    let first = bench.increment("a");
    let second = bench.increment("a");
    let request = Arc::new(());
    let kept = request.clone();
    drop(bench.run(move |_, _| Outcome::AtOnce(kept)));
    bench.wait(10 * SECOND);
    assert_eq!(bench.failure, None);
    assert_eq!(Arc::strong_count(&request), 1, "an abandoned request is not kept");

    bench.log.fault = None;
    bench.wait(SECOND);
    bench.commit();
    assert_eq!([first.answer(), second.answer()], [Some(Ok(1)), Some(Ok(2))]);
    assert_eq!(bench.log.end(), Offset(2));
}

#[test]
fn any_other_refusal_ends_the_shard_and_fails_all_that_waits() {
    for (refusal, told) in [
        (ErrorCode::KAFKA_STORAGE_ERROR, ErrorCode::NOT_COORDINATOR),
        (ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::COORDINATOR_NOT_AVAILABLE),
    ] {
        let mut bench = Bench::new();
        let appended = bench.increment("a");
        let read = bench.read("a", View::Exact);
        bench.log.fault = Some(AppendError::Refused(refusal));
        let refused = bench.increment("a");
        assert_eq!(bench.failure, Some(refusal));
        bench.driver.fail(refusal);
        assert_eq!([appended, read, refused].map(|caller| caller.answer()), [Some(Err(told)); 3]);
        assert!(bench.effects.is_empty());
    }
}
