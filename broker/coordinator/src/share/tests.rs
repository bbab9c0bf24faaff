//! A share partition and its coordinator together, with a log between them that can be loaded again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::BrokerConfig;
use kraftd_metadata::Image;
use kraftd_protocol::{PartitionRecord, TopicRecord};
use kraftd_wire::batch::{BatchBuilder, Scratch, batches};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, Now, Offset, TopicPartition, Uuid};

use super::shard::Change;
use super::*;
use crate::runtime::{Entry, Record, Round, Shard};

const TOPIC: Uuid = Uuid(1000);
const NOW: Now = Now { instant: Instant::ZERO, unix_ms: 0 };
const RULES: Rules = Rules {
    lock_duration: Duration::from_secs(5),
    delivery_limit: 5,
    max_locks: 20,
    may_renew: true,
    has_dead_letters: true,
};
const BATCH: i64 = 4;

/// The share coordinator, and its log.
struct Store {
    shard: ShareShard,
    log: Vec<Record>,
    key: ShareKey,
}

fn load(log: &[Record]) -> ShareShard {
    let config = BrokerConfig::from_pairs([("share.coordinator.snapshot.update.records.per.snapshot", "7")]).unwrap();
    let mut shard = ShareShard::new(&config);
    log.iter().for_each(|record| shard.replay(Entry::Record(record.clone()), Round::SETTLED).unwrap());
    let mut image = Image::default();
    image.replay(&TopicRecord { name: "t".into(), topic_id: TOPIC, ..Default::default() }.into()).unwrap();
    image
        .replay(
            &PartitionRecord { topic_id: TOPIC, partition_id: 0, replicas: vec![NodeId(1)], ..Default::default() }
                .into(),
        )
        .unwrap();
    shard.activate(&image, NOW);
    shard
}

impl Store {
    fn new() -> Self {
        let mut store = Self { shard: load(&[]), log: Vec::new(), key: ShareKey::new(&"g".into(), (TOPIC, 0)) };
        store.shard.initialize(&store.key, 1, Offset(0), NOW).unwrap();
        store
    }

    fn elect(&mut self, epoch: i32) -> SharePartition {
        let state = self.shard.read(&self.key, LeaderEpoch(epoch), NOW).unwrap();
        SharePartition::load(state.start, state.batches.list(), RULES.delivery_limit)
    }

    fn save(&mut self, partition: &mut SharePartition, epoch: i32) -> Result<(), ErrorCode> {
        let Some(Save { revision, start, finished, batches }) = partition.next_save() else { return Ok(()) };
        let change = Change { start, finished, batches };
        self.shard.save(&self.key, (1, LeaderEpoch(epoch)), change, NOW).map_err(|error| error.code)?;
        partition.on_saved(revision);
        Ok(())
    }

    fn fail_over(&mut self, prunes: bool) {
        self.log.extend(self.shard.take_outbox().records);
        if prunes {
            self.shard.rewrite(NOW);
            self.log = self.shard.take_outbox().records;
        }
        self.shard = load(&self.log);
    }
}

/// From a log that has `end` records.
fn reserve(partition: &mut SharePartition, max_records: i64, is_exact: bool, end: i64) -> Vec<Acquired> {
    let Some(wanted) = partition.wanted(max_records, &RULES) else { return Vec::new() };
    let bases = (wanted.start.0 / BATCH * BATCH..wanted.end.0.min(end)).step_by(BATCH as usize);
    let batches = bases.map(|base| LogBatch { offsets: Offset(base)..Offset(base + BATCH), has_records: true });
    partition.reserve(wanted.start, batches, Wish { max_records, is_exact, batch_size: 10 }, &RULES)
}

fn say(
    partition: &mut SharePartition,
    member: &Arc<str>,
    offsets: std::ops::Range<Offset>,
    kind: AckType,
    now: Instant,
) -> bool {
    partition.acknowledge(member, &[Acknowledgement { offsets, kind }], &RULES, now).is_ok()
}

#[test]
fn every_record_is_accepted_once_or_given_up_at_its_limit_whatever_fails() {
    const END: i64 = 60;
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut store = Store::new();
        let mut epoch = 0;
        let mut partition = store.elect(epoch);
        let mut now = Instant::ZERO;
        let mut locks = BTreeMap::<Offset, (Arc<str>, Instant)>::new();
        let mut counts = BTreeMap::new();
        let mut accepted = BTreeSet::new();
        let mut letters = BTreeSet::new();
        while partition.start() < Offset(END) {
            let member = Arc::<str>::from(["a", "b", "c"][rng.usize(..3)]);
            match rng.u8(..20) {
                0 => {
                    epoch += 1;
                    partition = store.elect(epoch);
                    locks.clear();
                }
                1 => store.fail_over(rng.bool()),
                2..5 => {
                    now += Duration::from_secs(2);
                    partition.expire(&RULES, now);
                    locks.retain(|_, (_, until)| *until > now);
                }
                5 => {
                    let acquired = reserve(&mut partition, 5, true, END);
                    partition.take_back(&acquired);
                }
                6..11 => {
                    let acquired = reserve(&mut partition, rng.i64(1..10), rng.bool(), END);
                    partition.deliver(&member, &acquired, &RULES, now);
                    for it in acquired {
                        for offset in (it.offsets.start.0..it.offsets.end.0).map(Offset) {
                            assert!(locks.insert(offset, (member.clone(), now + RULES.lock_duration)).is_none());
                            assert!(!accepted.contains(&offset) && it.deliveries <= RULES.delivery_limit);
                            assert!(it.deliveries <= counts.insert(offset, it.deliveries).unwrap_or(0) + 1);
                        }
                    }
                }
                _ => {
                    let Some((&offset, (holder, _))) = locks.iter().nth(rng.usize(..locks.len().max(1))) else {
                        continue;
                    };
                    let kind = [AckType::Accept, AckType::Release][rng.usize(..2)];
                    let is_taken = say(&mut partition, &member, offset..offset + 1, kind, now);
                    assert_eq!(is_taken, *holder == member);
                    if is_taken {
                        locks.remove(&offset);
                        accepted.extend((kind == AckType::Accept).then_some(offset));
                    }
                }
            }
            store.save(&mut partition, epoch).unwrap();
            if let Some(DeadLetters { offsets, deliveries, cause }) =
                partition.next_dead_letters().filter(|_| rng.bool())
            {
                assert_eq!((deliveries, cause), (RULES.delivery_limit, Cause::DeliveryLimit));
                letters.extend((offsets.start.0..offsets.end.0).map(Offset));
                partition.on_dead_letters_done(offsets, deliveries, true);
            }
        }
        assert!((0..END).map(Offset).all(|it| accepted.contains(&it) != letters.contains(&it)), "seed {seed}");
        assert!(letters.iter().all(|offset| counts[offset] == RULES.delivery_limit), "seed {seed}");
    }
}

#[test]
fn a_leader_that_was_replaced_cannot_confirm_a_delivery() {
    let mut store = Store::new();
    let mut old = store.elect(0);
    store.elect(1);
    store.fail_over(true);
    assert!(!reserve(&mut old, 1, true, 4).is_empty());
    assert_eq!(store.save(&mut old, 0), Err(ErrorCode::FENCED_LEADER_EPOCH));
}

#[test]
fn records_that_keep_failing_are_delivered_in_ever_smaller_runs() {
    let mut partition = SharePartition::new(Offset(0));
    let member = "a".into();
    let sizes = [(); 5].map(|()| {
        let acquired = reserve(&mut partition, 8, true, 8);
        partition.deliver(&member, &acquired, &RULES, Instant::ZERO);
        partition.release_all_of(&member, &RULES);
        acquired[0].offsets.end - acquired[0].offsets.start
    });
    assert_eq!(sizes, [8, 8, 8, 4, 1]);
}

#[test]
fn a_renewal_moves_the_end_of_a_lock() {
    let mut partition = SharePartition::new(Offset(0));
    let member = "a".into();
    let acquired = reserve(&mut partition, 1, true, 4);
    partition.deliver(&member, &acquired, &RULES, Instant::ZERO);
    let later = Instant::ZERO + Duration::from_secs(4);
    assert!(say(&mut partition, &member, Offset(0)..Offset(1), AckType::Renew, later));
    assert_eq!(partition.next_deadline(), Some(later + RULES.lock_duration));
}

#[test]
fn an_initialization_that_comes_twice_undoes_nothing() {
    let mut store = Store::new();
    let mut partition = store.elect(0);
    partition.on_log_start(Offset(3));
    store.save(&mut partition, 0).unwrap();
    for prunes in [false, true] {
        store.fail_over(prunes);
        store.shard.initialize(&store.key, 1, Offset::NONE, NOW).unwrap();
        assert_eq!(store.elect(0).start(), Offset(3));
    }
}

#[test]
fn dead_letters_fill_batches_and_one_that_is_too_large_goes_without_its_value() {
    let mut source = BatchBuilder::new(Offset(0), LeaderEpoch(0));
    [100, 100, 5000, 100].into_iter().for_each(|size| source.push(0, None, Some(&vec![0; size])));
    let source = source.finish();
    let mut letters = DeadLetters { offsets: Offset(0)..Offset(4), deliveries: 1, cause: Cause::Rejected };
    let mut sizes = Vec::new();
    while !letters.offsets.is_empty() {
        let (bytes, end) = letters.to_batch("g", &TopicPartition::new("t", 0), &source, 1000, 0).unwrap();
        assert!(bytes.len() <= 1000);
        let mut scratch = Scratch::default();
        let records = batches(&bytes).next().unwrap().unwrap().records(&mut scratch).unwrap();
        sizes.push(Vec::from_iter(records.map(|record| record.unwrap().value.map(<[u8]>::len))));
        letters.offsets.start = end;
    }
    assert_eq!(sizes, [vec![Some(100), Some(100)], vec![None], vec![Some(100)]]);
}
