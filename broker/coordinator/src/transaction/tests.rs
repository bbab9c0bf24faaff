use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use kraftd_protocol::{FeatureLevelRecord, ListTransactionsRequest, TransactionLogKey, TransactionLogValue};
use kraftd_wire::ProducerId;

use super::Protocol::{Classic, EpochBump};
use super::state::LAST_EPOCH;
use super::*;
use crate::runtime::{Outcome, Record};

const ID: &str = "orders";
const TIMEOUT_MS: i32 = 60_000;
const FENCED: ErrorCode = ErrorCode::PRODUCER_FENCED;
const CONCURRENT: ErrorCode = ErrorCode::CONCURRENT_TRANSACTIONS;
const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;
const INVALID_STATE: ErrorCode = ErrorCode::INVALID_TXN_STATE;

fn producer(id: ProducerId, epoch: i16) -> Producer {
    Producer { id, epoch }
}

fn partition(index: i32) -> TopicPartition {
    TopicPartition::new("t", index)
}

/// A shard with its log. Producer ids count up from 100, and a negative `next_id` means that there are none.
struct Coordinator {
    shard: TransactionShard,
    log: Vec<Record>,
    /// Meanwhile records are not committed.
    is_stalled: bool,
    markers: Vec<Markers>,
    next_id: Arc<AtomicI64>,
    image: Image,
    now: Now,
}

impl Coordinator {
    fn new(level: i16) -> Self {
        let mut image = Image::default();
        let name = feature::TRANSACTION_VERSION.into();
        image.replay(&FeatureLevelRecord { name, feature_level: level, ..Default::default() }.into()).unwrap();
        let mut coordinator = Self {
            shard: TransactionShard::new(Settings::default(), Box::new(|| None)),
            log: Vec::new(),
            is_stalled: false,
            markers: Vec::new(),
            next_id: Arc::new(AtomicI64::new(100)),
            image,
            now: Now { instant: Instant::ZERO, unix_ms: 1_000_000 },
        };
        coordinator.reload();
        coordinator
    }

    /// A coordinator whose producer 7 is at its last epoch.
    fn exhausted(level: i16) -> (Self, Producer) {
        let mut coordinator = Self::new(level);
        let key = TransactionLogKey { transactional_id: ID.into(), ..Default::default() };
        let value = TransactionLogValue {
            producer_id: ProducerId(7),
            producer_epoch: LAST_EPOCH,
            transaction_timeout_ms: TIMEOUT_MS,
            ..Default::default()
        };
        coordinator.log.push(Record::new(&key, &value, 1));
        coordinator.reload();
        (coordinator, producer(ProducerId(7), LAST_EPOCH))
    }

    fn reload(&mut self) {
        let next_id = self.next_id.clone();
        let ids = move || {
            next_id
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |id| (id >= 0).then(|| id + 1))
                .ok()
                .map(ProducerId)
        };
        self.shard = TransactionShard::new(Settings::default(), Box::new(ids));
        for record in &self.log {
            self.shard.replay(Entry::Record(record.clone()), Round::SETTLED).unwrap();
        }
        let image = self.image.clone();
        self.run(|shard, now| shard.activate(&image, now));
    }

    fn run<T>(&mut self, operation: impl FnOnce(&mut TransactionShard, Now) -> T) -> T {
        let answer = operation(&mut self.shard, self.now);
        let outbox = self.shard.take_outbox();
        self.log.extend(outbox.records);
        self.markers.extend(outbox.effects);
        let LogState { open, is_under_min_isr, .. } = self.shard.log;
        if !self.is_stalled {
            self.shard.update_log(LogState { open: open.next(), committed: open, is_under_min_isr }, self.now);
        }
        answer
    }

    fn set_log(&mut self, change: impl FnOnce(&mut LogState)) {
        let mut log = self.shard.log;
        change(&mut log);
        self.run(|shard, now| shard.update_log(log, now));
    }

    /// Adds a partition as a client's request does. With the answer comes whether it must wait for the log.
    fn ask_to_add(&mut self, id: &str, producer: Producer, index: i32) -> (Result<(), ErrorCode>, bool) {
        let partitions = [partition(index)].into();
        let outcome: Outcome<_, ()> = self.run(|shard, now| {
            shard.serve(id, now, |shard| shard.add_partitions(id, producer, &partitions, Classic, now))
        });
        match outcome {
            Outcome::AtOnce(answer) => (answer, false),
            Outcome::Patiently { answer, .. } => (answer, true),
            other => panic!("a transaction's answer waits for as long as the transaction may last: {other:?}"),
        }
    }

    fn init(&mut self, current: Option<Producer>) -> Result<Producer, ErrorCode> {
        self.run(|shard, now| shard.init_producer_id(ID, TIMEOUT_MS, current, now))
    }

    fn add(&mut self, producer: Producer, indexes: &[i32], protocol: Protocol) -> Result<(), ErrorCode> {
        let partitions = indexes.iter().copied().map(partition).collect();
        self.run(|shard, now| shard.add_partitions(ID, producer, &partitions, protocol, now))
    }

    fn begin(&mut self, protocol: Protocol) -> Producer {
        let producer = self.init(None).unwrap();
        self.add(producer, &[0, 1], protocol).unwrap();
        producer
    }

    fn end(&mut self, producer: Producer, commit: bool, protocol: Protocol) -> Result<Producer, ErrorCode> {
        self.run(|shard, now| shard.end(ID, producer, commit, protocol, now))
    }

    fn write_markers(&mut self) -> Markers {
        let markers = self.markers.pop().unwrap();
        self.run(|shard, now| shard.markers_written(&markers, &Vec::from_iter(markers.partitions.clone()), now));
        markers
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        if self.shard.next_deadline().unwrap() <= self.now.instant {
            self.run(Shard::expire);
        }
    }

    fn state(&self) -> String {
        self.shard.describe(ID).unwrap().transaction_state
    }
}

#[test]
fn a_new_instance_keeps_the_id_and_fences_the_old_epoch() {
    let mut c = Coordinator::new(2);
    assert_eq!(c.init(None), Ok(producer(ProducerId(100), 0)));
    assert_eq!(c.init(None), Ok(producer(ProducerId(100), 1)));
    assert_eq!(c.add(producer(ProducerId(100), 0), &[0], Classic), Err(FENCED));
    assert_eq!(c.init(Some(producer(ProducerId(100), 0))), Err(FENCED));
    assert_eq!(c.init(Some(producer(ProducerId(5), 1))), Err(FENCED));
    assert_eq!(c.add(producer(ProducerId(5), 1), &[0], Classic), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[test]
fn a_retried_epoch_bump_gets_the_same_epoch() {
    let mut c = Coordinator::new(2);
    let first = c.init(None).unwrap();
    assert_eq!(c.init(Some(first)), Ok(producer(ProducerId(100), 1)));
    assert_eq!(c.init(Some(first)), Ok(producer(ProducerId(100), 1)));
}

#[test]
fn a_refused_init_writes_nothing() {
    let mut c = Coordinator::new(2);
    for timeout_ms in [-1, 0, 900_001] {
        let answer = c.run(|shard, now| shard.init_producer_id(ID, timeout_ms, None, now));
        assert_eq!(answer, Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT));
    }
    c.next_id.store(-1, Ordering::Relaxed);
    assert_eq!(c.init(None), Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    assert_eq!(c.log, []);
}

#[test]
fn a_new_instance_waits_while_the_open_transaction_is_aborted_under_a_higher_epoch() {
    for (level, protocol) in [(0, Classic), (1, Classic), (2, EpochBump)] {
        let mut c = Coordinator::new(level);
        let old = c.begin(protocol);
        assert_eq!(c.init(None), Err(CONCURRENT));
        assert_eq!(c.init(None), Err(CONCURRENT));
        let markers = c.write_markers();
        assert_eq!(
            (markers.producer, markers.commit, markers.protocol),
            (producer(ProducerId(100), 1), false, protocol)
        );
        assert_eq!(c.init(None), Ok(producer(ProducerId(100), 2)));
        assert_eq!(c.end(old, true, protocol), Err(FENCED));
    }
}

#[test]
fn an_id_out_of_epochs_is_replaced_and_a_retry_gets_the_replacement() {
    let (mut c, old) = Coordinator::exhausted(1);
    for _ in 0..3 {
        assert_eq!(c.init(Some(old)), Ok(producer(ProducerId(100), 0)));
    }
}

#[test]
fn adding_a_partition_again_writes_nothing_and_keeps_the_start_time() {
    let mut c = Coordinator::new(2);
    let producer = c.begin(Classic);
    let records = c.log.len();
    let started_ms = c.now.unix_ms;
    c.wait(1);
    c.add(producer, &[1], Classic).unwrap();
    assert_eq!(c.log.len(), records);
    c.add(producer, &[2], Classic).unwrap();
    let described = c.shard.describe(ID).unwrap();
    assert_eq!(
        (described.transaction_start_time_ms, &described.topics[0].partitions[..]),
        (started_ms, &[0, 1, 2][..])
    );
}

#[test]
fn verification_passes_only_for_partitions_of_the_open_transaction() {
    let mut c = Coordinator::new(1);
    let owner = c.begin(Classic);
    let verify = |c: &Coordinator, producer, index| c.shard.verify_partition(ID, producer, &partition(index));
    assert_eq!(verify(&c, owner, 1), Ok(()));
    assert_eq!(verify(&c, owner, 2), Err(ErrorCode::TRANSACTION_ABORTABLE));
    assert_eq!(verify(&c, producer(ProducerId(100), 1), 1), Err(FENCED));
    c.end(owner, false, Classic).unwrap();
    assert_eq!(verify(&c, owner, 1), Err(CONCURRENT));
    c.write_markers();
    assert_eq!(verify(&c, owner, 1), Err(ErrorCode::TRANSACTION_ABORTABLE));
}

#[test]
fn a_transaction_completes_with_its_last_marker() {
    let mut c = Coordinator::new(1);
    let owner = c.begin(Classic);
    assert_eq!(c.end(owner, true, Classic), Ok(owner));
    let markers = c.markers.pop().unwrap();
    c.run(|shard, now| shard.markers_written(&markers, &[partition(0)], now));
    assert_eq!(c.state(), "PrepareCommit");
    assert_eq!(c.add(owner, &[3], Classic), Err(CONCURRENT));
    assert_eq!(c.end(owner, true, Classic), Err(CONCURRENT));
    c.run(|shard, now| shard.markers_written(&markers, &[partition(1)], now));
    assert_eq!((c.state().as_str(), markers.is_awaited()), ("CompleteCommit", false));
    assert_eq!(c.end(owner, true, Classic), Ok(owner));
    assert_eq!(c.end(owner, false, Classic), Err(INVALID_STATE));
}

#[test]
fn the_markers_of_one_transaction_do_not_complete_the_next() {
    let mut c = Coordinator::new(1);
    let owner = c.begin(Classic);
    c.end(owner, true, Classic).unwrap();
    let earlier = c.write_markers();
    c.add(owner, &[0], Classic).unwrap();
    c.end(owner, true, Classic).unwrap();
    c.run(|shard, now| shard.markers_written(&earlier, &[partition(0)], now));
    assert_eq!(c.state(), "PrepareCommit");
}

#[test]
fn version_2_tells_a_retry_from_a_new_ending_by_its_epoch() {
    // The last outcome, then the answers to: a retried abort, a new abort, a retried commit, a new commit.
    let table = [
        (None, [Err(FENCED), Ok(2), Err(FENCED), Err(INVALID_STATE)]),
        (Some(false), [Ok(1), Ok(2), Err(INVALID_STATE), Err(INVALID_STATE)]),
        (Some(true), [Err(INVALID_STATE), Ok(2), Ok(1), Err(INVALID_STATE)]),
    ];
    for (outcome, answers) in table {
        for ((epoch, commit), expected) in [(0, false), (1, false), (0, true), (1, true)].into_iter().zip(answers) {
            let mut c = Coordinator::new(2);
            if let Some(outcome) = outcome {
                let owner = c.begin(EpochBump);
                assert_eq!(c.end(owner, outcome, EpochBump), Ok(producer(ProducerId(100), 1)));
                assert_eq!(c.write_markers().producer, producer(ProducerId(100), 1));
            } else {
                c.init(None).and_then(|_| c.init(None)).unwrap();
            }
            c.reload();
            let answer = c.end(producer(ProducerId(100), epoch), commit, EpochBump);
            assert_eq!(answer.map(|next| next.epoch), expected, "after {outcome:?}: epoch {epoch}, commit {commit}");
            assert!(c.markers.is_empty());
        }
    }
}

#[test]
fn a_late_commit_cannot_end_the_next_transaction_under_version_2() {
    let mut c = Coordinator::new(2);
    let first = c.begin(EpochBump);
    let second = c.end(first, true, EpochBump).unwrap();
    c.write_markers();
    c.add(second, &[0], EpochBump).unwrap();
    assert_eq!(c.end(first, true, EpochBump), Err(FENCED));
    assert_eq!(c.state(), "Ongoing");
}

#[test]
fn a_commit_at_the_last_epoch_marks_with_the_old_id_and_hands_out_a_new_one() {
    let (mut c, old) = Coordinator::exhausted(2);
    c.add(old, &[0], EpochBump).unwrap();
    let new = c.end(old, true, EpochBump).unwrap();
    assert_eq!(new, producer(ProducerId(100), 0));
    c.reload();
    assert_eq!(c.add(new, &[0], EpochBump), Err(CONCURRENT));
    assert_eq!(c.write_markers().producer, producer(ProducerId(7), i16::MAX));
    c.reload();
    assert_eq!(c.end(old, true, EpochBump), Ok(new));
    assert_eq!(c.add(new, &[0], EpochBump), Ok(()));
}

#[test]
fn a_producer_at_the_last_epoch_can_still_be_fenced() {
    for (level, epoch) in [(1, 0), (2, 1)] {
        let (mut c, old) = Coordinator::exhausted(level);
        c.add(old, &[0], Classic).unwrap();
        assert_eq!(c.init(None), Err(CONCURRENT));
        assert_eq!(c.write_markers().producer, producer(ProducerId(7), i16::MAX));
        assert_eq!(c.init(None), Ok(producer(ProducerId(100), epoch)));
    }
}

#[test]
fn a_new_coordinator_sends_all_the_markers_again_and_the_old_one_stops() {
    let mut c = Coordinator::new(2);
    let owner = c.begin(EpochBump);
    c.end(owner, true, EpochBump).unwrap();
    let old = c.markers.pop().unwrap();
    c.run(|shard, now| shard.markers_written(&old, &[partition(0)], now));
    c.reload();
    assert!(!old.is_awaited());
    let resent = c.write_markers();
    assert_eq!((resent.producer, resent.commit, resent.partitions), (old.producer, true, old.partitions));
    assert_eq!(c.state(), "CompleteCommit");
}

#[test]
fn a_transaction_is_aborted_after_its_timeout_whoever_coordinates() {
    let mut c = Coordinator::new(1);
    let owner = c.begin(Classic);
    c.wait(60);
    assert_eq!(c.state(), "Ongoing");
    c.reload();
    c.wait(10);
    assert!(!c.write_markers().commit);
    assert_eq!(c.end(owner, true, Classic), Err(FENCED));
}

#[test]
fn only_an_idle_id_expires() {
    const WEEK: u64 = 7 * 24 * 3600;
    let mut c = Coordinator::new(1);
    let owner = c.begin(Classic);
    c.end(owner, true, Classic).unwrap();
    c.wait(WEEK);
    c.write_markers();
    c.wait(WEEK - 3600);
    assert_eq!(c.state(), "CompleteCommit");
    c.wait(3600);
    c.reload();
    assert_eq!(c.shard.describe(ID), Err(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND));
    assert_eq!(c.add(owner, &[0], Classic), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[test]
fn records_have_kafkas_layout_at_the_version_of_the_feature_level() {
    let mut c = Coordinator::new(0);
    c.init(None).unwrap();
    assert_eq!(c.log[0].key, b"\0\0\0\x06orders"[..]);
    let timeout = TIMEOUT_MS.to_be_bytes();
    let updated = c.now.unix_ms.to_be_bytes();
    let fields: [&[u8]; 8] = [&[0, 0], &100i64.to_be_bytes(), &[0, 0], &timeout, &[0], &[255; 4], &updated, &[255; 8]];
    assert_eq!(c.log[0].value, Some(fields.concat().into()));
    let mut c = Coordinator::new(1);
    c.init(None).unwrap();
    assert_eq!(c.log[0].value.as_ref().unwrap()[..2], [0, 1]);
}

#[test]
fn records_of_a_later_release_are_skipped_and_damaged_ones_refused() {
    let mut shard = Coordinator::new(2).shard;
    let mut replay = |key: &'static [u8], value: &'static [u8]| {
        shard.replay(Entry::Record(Record { key: Bytes::from(key), value: Some(Bytes::from(value)) }), Round::SETTLED)
    };
    assert_eq!(replay(b"\0\x09", b""), Ok(()));
    assert_eq!(replay(b"\0\0\0\x01a", b"\0\x09"), Ok(()));
    assert!(replay(b"\0\0\0\x01a", b"\0\0\x01").is_err());
}

#[test]
fn a_listing_applies_every_filter() {
    let mut c = Coordinator::new(2);
    c.begin(EpochBump);
    c.run(|shard, now| shard.init_producer_id("orders-2", TIMEOUT_MS, None, now)).unwrap();
    c.wait(5);
    let list = |change: fn(&mut ListTransactionsRequest)| {
        let mut request = ListTransactionsRequest::default();
        change(&mut request);
        let filter = ListFilter::new(&request)?;
        let ids = c.shard.list(&filter, c.now).into_iter().map(|listed| listed.transactional_id);
        Ok(ids.chain(filter.unknown_states().iter().map(|state| format!("{state}?"))).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(list(|_| ()).unwrap(), "orders orders-2");
    assert_eq!(list(|r| r.state_filters = vec!["Ongoing".into(), "Dead".into()]).unwrap(), "orders");
    assert_eq!(list(|r| r.state_filters = vec!["ongoing".into()]).unwrap(), "ongoing?");
    assert_eq!(list(|r| r.producer_id_filters = vec![ProducerId(101)]).unwrap(), "orders-2");
    assert_eq!(list(|r| r.duration_filter = 4999).unwrap(), "orders orders-2");
    assert_eq!(list(|r| r.duration_filter = 5000).unwrap(), "orders-2");
    assert_eq!(list(|r| r.transactional_id_pattern = Some("ord.rs".into())).unwrap(), "orders");
    assert_eq!(list(|r| r.transactional_id_pattern = Some("a)(b".into())), Err(ErrorCode::INVALID_REGULAR_EXPRESSION));
}

#[test]
fn below_the_minimum_isr_nothing_ends_and_afterwards_it_does() {
    let mut c = Coordinator::new(2);
    let producer = c.begin(EpochBump);
    let without_writes = |c: &mut Coordinator, meanwhile: &dyn Fn(&mut Coordinator)| {
        let written = c.log.len();
        let state = c.state();
        c.set_log(|log| log.is_under_min_isr = true);
        meanwhile(c);
        assert_eq!((c.log.len(), c.state()), (written, state));
        c.set_log(|log| log.is_under_min_isr = false);
    };
    without_writes(&mut c, &|c| {
        assert_eq!((c.init(None), c.end(producer, true, EpochBump)), (Err(UNAVAILABLE), Err(UNAVAILABLE)));
        assert_eq!(c.add(producer, &[2], EpochBump), Err(UNAVAILABLE));
        c.wait(3600);
    });
    c.wait(10);
    assert_eq!(c.state(), "PrepareAbort");
    without_writes(&mut c, &|c| _ = c.write_markers());
    assert_eq!((c.state().as_str(), c.markers.len()), ("CompleteAbort", 0));
}

#[test]
fn an_answer_waits_only_if_its_own_id_has_uncommitted_records() {
    let mut c = Coordinator::new(1);
    let producer = c.begin(Classic);
    let other = c.run(|shard, now| shard.init_producer_id("other", 9000, None, now));
    c.is_stalled = true;
    assert_eq!(c.ask_to_add("other", other.unwrap(), 0), (Ok(()), true));
    assert_eq!(c.ask_to_add("other", other.unwrap(), 0), (Ok(()), true));
    assert_eq!(c.ask_to_add(ID, producer, 0), (Ok(()), false));
    c.wait(1);
    assert_eq!(c.ask_to_add("other", other.unwrap(), 0), (Err(CONCURRENT), false));
    c.set_log(|log| log.committed = log.open);
    assert_eq!(c.ask_to_add("other", other.unwrap(), 0), (Ok(()), false));
}

#[test]
fn a_partition_does_not_count_as_added_on_the_word_of_an_inherited_record() {
    let mut c = Coordinator::new(1);
    let producer = c.begin(Classic);
    let last = c.log.pop().unwrap();
    c.is_stalled = true;
    c.reload();
    c.set_log(|log| log.is_under_min_isr = true);
    c.shard.replay(Entry::Record(last), Round::INHERITED).unwrap();
    assert_eq!(c.ask_to_add(ID, producer, 0), (Err(UNAVAILABLE), false));
    assert_eq!(c.ask_to_add(ID, Producer { epoch: 7, ..producer }, 0), (Err(FENCED), false));
    c.set_log(|log| log.committed = Round::INHERITED);
    assert_eq!(c.ask_to_add(ID, producer, 0), (Ok(()), false));
}
