//! Backups of a model cluster, by seed, with a failing store, kills and a second run. `KRAFTD_BACKUP_SEEDS=FROM..TO`
//! picks other seeds.

mod faults;
mod log;
mod restored;
mod world;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kraftd_log::MemoryDisk;
use kraftd_remote::store::Store;
use kraftd_wire::Uuid;

use crate::follow::{Fault, Follower, Options, Round};
use crate::format::{PACKS, STATES, Stamp};
use crate::source::Source;
use crate::{Archive, sweep, verify};
use faults::{Faulty, Model, run, run_for};
use restored::{check, config, restore};
use world::World;

struct Rig {
    rng: fastrand::Rng,
    model: Model,
    store: Arc<Faulty>,
    archive: Archive,
    options: Options,
    follower: Follower<Model>,
}

impl Rig {
    fn new(seed: u64, pace: usize, failure_percent: u32, retention: Duration) -> Self {
        let model = Model { world: Rc::new(RefCell::new(World::new(seed))), pace, failure_percent };
        let store = Arc::new(Faulty::new(seed, failure_percent));
        let archive = Archive::new(store.clone());
        let options = Options::new(Duration::from_millis(400), retention, None);
        let options = Options { pack_bytes: 3000, renewal_bytes: 1000, ..options };
        let follower = Follower::new(model.clone(), archive.clone(), options.clone());
        Self { rng: fastrand::Rng::with_seed(seed), model, store, archive, options, follower }
    }

    fn calm(seed: u64) -> Self {
        Self::new(seed, 1, 0, Duration::from_secs(3600))
    }

    /// Gives the run that was there before.
    fn start_anew(&mut self) -> Follower<Model> {
        let follower = Follower::new(self.model.clone(), self.archive.clone(), self.options.clone());
        std::mem::replace(&mut self.follower, follower)
    }

    /// A round and what follows it, all killed after that many waits.
    fn turn(&mut self, waits: usize) -> Option<Stamp> {
        let mut made = None;
        let turn = async {
            match self.follower.round().await {
                Ok(Round::Point(stamp)) => made = Some(stamp),
                Err(Fault::NotOwner(reason)) => panic!("{reason}"),
                Err(Fault::Superseded) => panic!("the newest run has lost its path"),
                _ => return,
            }
            let history = self.follower.history().unwrap().clone();
            _ = futures::future::join(sweep(&self.archive, &history), self.follower.rest(made.unwrap())).await;
        };
        if run_for(waits, turn).is_none() {
            self.start_anew();
        }
        made
    }

    fn next_point(&mut self) -> Stamp {
        (0..200).find_map(|_| self.turn(usize::MAX - 1)).expect("the backup makes a restore point")
    }

    /// Nothing that a restore has returned from may be lost in a crash.
    fn check_point(&self, stamp: Stamp) {
        let disk = MemoryDisk::new(stamp.number);
        let plan = restore(&self.archive, Some(stamp.time_ms), &disk).unwrap();
        assert_eq!(plan.stamp, stamp);
        disk.crash();
        check(&self.model.world.borrow(), &plan, &disk);
    }

    fn bytes_under(&self, folder: &str) -> usize {
        self.store.objects.objects().iter().filter(|(key, _)| key.starts_with(folder)).map(|(_, it)| it.len()).sum()
    }
}

#[expect(clippy::disallowed_methods, reason = "it only picks the seeds")]
fn seeds(usual: Range<u64>) -> impl Iterator<Item = u64> {
    let given = std::env::var("KRAFTD_BACKUP_SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    given.unwrap_or(usual).inspect(|seed| println!("seed {seed}"))
}

#[test]
fn every_point_that_has_not_expired_is_consistent_whatever_fails_or_is_killed() {
    for seed in seeds(0..12) {
        let retention = Duration::from_secs([2, 3600][seed as usize % 2]);
        let mut rig = Rig::new(seed, 1 + seed as usize % 3, [0, 2, 5, 5][seed as usize % 4], retention);
        let mut points = Vec::new();
        while points.len() < 12 {
            match rig.rng.u8(..12) {
                0..3 => {
                    let waits = rig.rng.usize(..150);
                    points.extend(rig.turn(waits));
                }
                // Long enough for tombstones to go.
                3 => (0..20).for_each(|_| run(rig.model.pause(Duration::from_millis(100)))),
                4 => {
                    let mut earlier = rig.start_anew();
                    let both = futures::future::join(earlier.round(), rig.follower.round());
                    points.extend(<[_; 2]>::from(run(both)).into_iter().filter_map(|outcome| match outcome {
                        Ok(Round::Point(stamp)) => Some(stamp),
                        _ => None,
                    }));
                    rig.start_anew();
                    points.push(rig.next_point());
                    if earlier.history().is_some() {
                        assert!(!matches!(run(earlier.round()), Ok(Round::Point(_))), "two runs go on");
                    }
                }
                _ => points.push(rig.next_point()),
            }
        }
        rig.store.chance().failure_percent = 0;
        let earliest = run(rig.archive.history()).unwrap().earliest.unwrap();
        points.into_iter().filter(|it| it.number >= earliest.number).for_each(|stamp| rig.check_point(stamp));
        assert_eq!(run(verify(&rig.archive, &|_| {})).unwrap().faults, [""; 0]);
    }
}

/// Or the test above would prove little.
#[test]
fn the_model_has_transactions_caught_between_their_markers_and_they_need_the_cut_to_be_whole() {
    let mut rig = Rig::new(8, 3, 0, Duration::from_secs(3600));
    let stamps = [(); 12].map(|()| rig.next_point());
    let is_partial_without_commits = |stamp: &Stamp| {
        let mut point = run(rig.archive.point(Some(stamp.time_ms))).unwrap();
        point.partitions.values_mut().filter_map(|saved| saved.cut.as_mut()).for_each(|cut| cut.commits.clear());
        let disk = MemoryDisk::new(0);
        restored::restore_point(&rig.archive, point, &disk).unwrap();
        restored::values(&disk, "input", 0).len() != restored::values(&disk, "input", 1).len()
    };
    assert!(stamps.iter().any(is_partial_without_commits));
    stamps.into_iter().for_each(|stamp| rig.check_point(stamp));
}

#[test]
fn a_restore_that_is_cut_off_leaves_no_node_that_starts_with_a_part_and_can_be_run_again() {
    let mut rig = Rig::calm(1);
    rig.next_point();
    let whole = MemoryDisk::new(0);
    restore(&rig.archive, None, &whole).unwrap();
    let last_operations = whole.operations() - 40..whole.operations();
    for operations in (0..last_operations.start).step_by(23).chain(last_operations) {
        let disk = MemoryDisk::new(operations);
        disk.crash_after(operations);
        assert!(restore(&rig.archive, None, &disk).is_err());
        disk.crash();
        // If a node would start here, this changes no log.
        let would_start = kraftd_directories::check_formatted(&disk, &config()).is_ok();
        let plan = restore(&rig.archive, None, &if would_start { MemoryDisk::new(0) } else { disk.clone() }).unwrap();
        check(&rig.model.world.borrow(), &plan, &disk);
        restore(&rig.archive, None, &disk).unwrap();
        kraftd_directories::check_formatted(&disk, &config()).unwrap();
    }
}

#[test]
fn a_restore_outlasts_a_store_that_fails_and_gives_too_little_now_and_then() {
    let mut rig = Rig::calm(2);
    let stamps = [(); 4].map(|()| rig.next_point());
    rig.store.chance().failure_percent = 3;
    stamps.into_iter().for_each(|stamp| rig.check_point(stamp));
}

#[test]
fn no_damaged_or_missing_object_goes_unnoticed_or_gives_a_wrong_restore() {
    let mut rig = Rig::calm(3);
    let last = [(); 3].map(|()| rig.next_point())[2];
    // So that the last point is not the newest object, whose loss nothing could show.
    rig.start_anew();
    assert!(run_for(40, rig.follower.round()).is_none());
    let objects = rig.store.objects.objects();
    let history = run(rig.archive.history()).unwrap();
    let is_counted = |key: &str| crate::format::PackId::from_key(key).is_some_and(|id| history.counts(id));
    let is_kept = |key: &str| {
        crate::format::state_number(key)
            .is_some_and(|it| (history.earliest.unwrap().number..=last.number).contains(&it))
    };
    for (key, sound) in objects.iter().filter(|(key, _)| is_counted(key) || is_kept(key)) {
        let mut flipped = sound.to_vec();
        flipped[rig.rng.usize(..sound.len())] ^= 1 << rig.rng.u8(..8);
        for damaged in [Some(flipped.into()), Some(sound.slice(..rig.rng.usize(..sound.len()))), None] {
            let is_missing = damaged.is_none();
            run(damaged.map_or_else(|| rig.store.objects.delete(key), |it| rig.store.objects.put(key, it))).unwrap();
            let has_faults = !run(verify(&rig.archive, &|_| {})).unwrap().faults.is_empty();
            let disk = MemoryDisk::new(0);
            match restore(&rig.archive, Some(last.time_ms), &disk) {
                Ok(plan) => check(&rig.model.world.borrow(), &plan, &disk),
                Err(_) => assert!(has_faults, "{key}"),
            }
            assert!(has_faults || (is_missing && key.starts_with(PACKS)), "{key}");
            run(rig.store.objects.put(key, sound.clone())).unwrap();
        }
    }
}

#[test]
fn a_run_goes_on_from_before_a_damaged_state() {
    let mut rig = Rig::calm(4);
    let last = [(); 3].map(|()| rig.next_point())[2];
    run(rig.store.objects.put(&crate::format::state_key(last.number), "junk".into())).unwrap();
    rig.start_anew();
    let next = rig.next_point();
    rig.check_point(next);
}

#[test]
fn a_cluster_that_goes_back_to_a_snapshot_and_counts_its_epochs_again_is_followed() {
    let mut rig = Rig::new(7, 0, 0, Duration::from_secs(3600));
    let world = rig.model.world.clone();
    let write = |counts: [usize; 2], value: &str| {
        for (log, count) in world.borrow_mut().topics.get_mut("plain").unwrap().1.iter_mut().zip(counts) {
            log.elect(log.end);
            (0..count).for_each(|_| log.append(0, None, Some(value.as_bytes()), None));
        }
    };
    write([1, 1], "a");
    let snapshot = world.borrow().topics["plain"].clone();
    write([2, 2], "b");
    let before = rig.next_point();
    world.borrow_mut().topics.insert("plain", snapshot);
    // The second partition has outgrown its copy, so its leader sees no divergence.
    write([1, 3], "c");
    let after = rig.next_point();
    for (stamp, expected) in [(before, ["abb", "abb"]), (after, ["ac", "accc"])] {
        let disk = MemoryDisk::new(0);
        restore(&rig.archive, Some(stamp.time_ms), &disk).unwrap();
        assert_eq!([0, 1].map(|partition| restored::values(&disk, "plain", partition).concat()), expected);
    }
}

#[test]
fn a_topic_that_is_made_and_written_during_a_round_is_in_its_point_with_what_followed() {
    let mut points = 0;
    for waits in 0..60 {
        let mut rig = Rig::new(8, 0, 0, Duration::from_secs(3600));
        rig.next_point();
        let world = rig.model.world.clone();
        let outcome = {
            let mut round = std::pin::pin!(rig.follower.round());
            if run_for(waits, &mut round).is_some() {
                break;
            }
            let mut new = log::Log::default();
            new.append(0, None, Some(b"cause"), None);
            world.borrow_mut().topics.insert("new", (Uuid(1000), vec![new]));
            world.borrow_mut().topics.get_mut("plain").unwrap().1[0].append(0, None, Some(b"effect"), None);
            run(round)
        };
        let Ok(Round::Point(stamp)) = outcome else { continue };
        let disk = MemoryDisk::new(0);
        let plan = restore(&rig.archive, Some(stamp.time_ms), &disk).unwrap();
        let has_effect = !restored::values(&disk, "plain", 0).is_empty();
        assert!(!has_effect || plan.point.catalog.topics.contains_key("new"), "after {waits} waits");
        points += 1;
    }
    assert!(points > 0);
}

#[test]
fn a_store_that_was_emptied_gets_no_restore_point() {
    let mut rig = Rig::calm(10);
    rig.next_point();
    rig.store.objects.objects().keys().for_each(|key| run(rig.store.objects.delete(key)).unwrap());
    let fault = (0..20).find_map(|_| run(rig.follower.round()).err().filter(|it| matches!(it, Fault::Store(_))));
    assert!(fault.unwrap().to_string().contains("has gone from"));
    assert_eq!(rig.bytes_under(STATES), 0);
}

#[test]
fn a_clock_that_leaps_ahead_expires_no_point_and_is_reported_once_it_is_back() {
    let mut rig = Rig::calm(9);
    let first = [(); 3].map(|()| rig.next_point())[0];
    let true_ms = rig.model.now_ms();
    rig.model.world.borrow_mut().now_ms += 365 * 86_400_000;
    rig.next_point();
    rig.next_point();
    let mut status = crate::follow::Status::new(rig.options.interval, true_ms);
    status.history = rig.follower.history().unwrap().clone();
    assert_eq!(status.history.earliest, Some(first));
    assert!(status.problems(true_ms)[&crate::follow::Reason::Behind].starts_with("The clock is behind"));
}

#[test]
fn the_backup_of_a_compacted_topic_does_not_grow_with_its_history() {
    let mut rig = Rig::new(5, 0, 0, Duration::from_secs(2));
    let mut sizes = Vec::new();
    for round in 0..100 {
        let mut world = rig.model.world.borrow_mut();
        let now_ms = world.now_ms;
        let table = &mut world.topics.get_mut("table").unwrap().1[0];
        (0..10).for_each(|key| table.append(now_ms, Some(&[key]), Some(&[round]), None));
        table.compact(0);
        drop(world);
        rig.next_point();
        sizes.push(rig.bytes_under(PACKS));
    }
    let early = sizes[..20].iter().max().unwrap();
    assert!(sizes.iter().all(|size| *size < early * 5 / 4), "{sizes:?}");
}

#[test]
fn idle_partitions_cost_no_requests_and_no_bytes_as_time_passes() {
    let costs = [1, 2000].map(|partitions| {
        let mut rig = Rig::new(6, 0, 0, Duration::from_secs(3600));
        let logs = (0..partitions).map(|_| {
            let mut log = log::Log::default();
            log.append(0, None, Some(b"once"), None);
            log
        });
        rig.model.world.borrow_mut().topics.insert("idle", (Uuid(1000), logs.collect()));
        rig.next_point();
        let requests = rig.store.chance().requests;
        let bytes = rig.bytes_under(STATES);
        for _ in 0..5 {
            let Ok(Round::Point(stamp)) = run(rig.follower.round()) else { panic!("the round makes no point") };
            run(rig.follower.rest(stamp)).unwrap();
        }
        (rig.store.chance().requests - requests, rig.bytes_under(STATES) - bytes)
    });
    assert!(costs[0].0 == costs[1].0 && costs[1].1 < costs[0].1 + 200, "{costs:?}");
}
