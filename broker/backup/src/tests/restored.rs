//! Restores a node onto a disk in memory, and holds what its files say against the model.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kraftd_config::{NodeConfig, Properties};
use kraftd_directories::Format;
use kraftd_log::checkpoint::OffsetFile;
use kraftd_log::{Disk, MemoryDisk};
use kraftd_wire::batch::{Scratch, batches};
use kraftd_wire::{NodeId, Offset, ProducerId, TopicPartition};

use super::faults::run;
use super::world::{COPIES, PARTITIONS, World, group_of};
use crate::format::{OFFSETS_TOPIC, Stamp, State};
use crate::groups::decode_commit;
use crate::restore::{Broker, Plan, restore_node};
use crate::{Archive, Error};

const LOG_DIRS: [&str; 2] = ["/one", "/two"];

pub fn config() -> NodeConfig {
    let file = "node.id=1\nprocess.roles=broker,controller\nlisteners=PLAINTEXT://a:1,CONTROLLER://a:2\n\
                controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@a:2\nlog.dirs=/one,/two";
    NodeConfig::new(&Properties::parse(file.as_bytes()).unwrap(), "a").unwrap()
}

pub fn restore(archive: &Archive, time_ms: Option<i64>, disk: &MemoryDisk) -> Result<Plan, Error> {
    restore_point(archive, run(archive.point(time_ms))?, disk)
}

pub fn restore_point(archive: &Archive, point: State, disk: &MemoryDisk) -> Result<Plan, Error> {
    let plan = Plan::new(point, vec![Broker { id: NodeId(1), rack: None }])?;
    let disk: Arc<dyn Disk> = Arc::new(disk.clone());
    let format = Format { ignore_formatted: true, ..Format::new("restored") };
    run(restore_node(
        archive,
        &plan,
        &disk,
        &config(),
        &format,
        &mut fastrand::Rng::with_seed(plan.stamp.number),
        &|_| {},
    ))?;
    Ok(plan)
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Stored {
    offset: Offset,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// The partition's start, and the bytes of its segments.
fn files(disk: &MemoryDisk, topic: &str, partition: usize) -> (Offset, Vec<u8>) {
    let name = TopicPartition::new(topic, partition as i32);
    let found = LOG_DIRS.map(Path::new).into_iter().find_map(|log_dir| {
        let start = *OffsetFile::LogStarts.read(disk, log_dir).unwrap().get(&name)?;
        let dir = log_dir.join(name.to_string());
        let segments = disk.list(&dir).unwrap().into_iter().filter(|file| file.name.ends_with(".log"));
        Some((start, segments.flat_map(|file| disk.read(&dir.join(file.name)).unwrap().unwrap()).collect()))
    });
    found.unwrap_or_else(|| panic!("{name} was not restored"))
}

fn committed(disk: &MemoryDisk, topic: &str, partition: usize) -> Vec<Stored> {
    let (start, bytes) = files(disk, topic, partition);
    let mut open = BTreeMap::<ProducerId, Vec<Stored>>::new();
    let mut found = Vec::new();
    for batch in batches(&bytes).map(Result::unwrap) {
        if let Some(marker) = batch.marker().unwrap() {
            found.extend(open.remove(&batch.producer().id).filter(|_| marker.commit).unwrap_or_default());
            continue;
        }
        let list = if batch.is_transactional() { open.entry(batch.producer().id).or_default() } else { &mut found };
        for record in batch.records(&mut Scratch::default()).unwrap().map(Result::unwrap) {
            let [key, value] = [record.key, record.value].map(|bytes| bytes.map(<[u8]>::to_vec));
            list.push(Stored { offset: record.offset, key, value });
        }
    }
    assert!(open.is_empty(), "a transaction is open in {topic}-{partition}");
    found.retain(|it| it.offset >= start);
    found.sort_by_key(|it| it.offset);
    found
}

fn text(record: &Stored) -> String {
    String::from_utf8(record.value.clone().unwrap()).unwrap()
}

pub fn values(disk: &MemoryDisk, topic: &str, partition: usize) -> Vec<String> {
    committed(disk, topic, partition).iter().map(text).collect()
}

/// The values that a group's offset says it has consumed.
fn consumed(disk: &MemoryDisk, topic: &'static str, partition: usize) -> Vec<String> {
    let (_, bytes) = files(disk, OFFSETS_TOPIC, partition);
    let mut offset = Offset(0);
    for batch in batches(&bytes).map(Result::unwrap) {
        for record in batch.records(&mut Scratch::default()).unwrap() {
            let ((group, _), value) = decode_commit(&record.unwrap()).unwrap().unwrap();
            offset = if group == group_of((topic, partition)) { value.unwrap().offset } else { offset };
        }
    }
    committed(disk, topic, partition).iter().filter(|it| it.offset < offset).map(text).collect()
}

pub fn check(world: &World, plan: &Plan, disk: &MemoryDisk) {
    check_transactions(world, plan.stamp, disk);
    for (partition, (from, to)) in (0..PARTITIONS).flat_map(|partition| COPIES.map(|copy| (partition, copy))) {
        let copied = values(disk, to, partition);
        assert_eq!(copied, consumed(disk, from, partition), "{to}-{partition} has lost or repeated records");
    }
    let echoed = values(disk, "echo", 0);
    assert!(echoed.starts_with(&consumed(disk, "plain", 0)), "an at-least-once copier has lost records");
    check_table(world, disk);
    check_lossy(world, plan, disk);
}

fn check_transactions(world: &World, stamp: Stamp, disk: &MemoryDisk) {
    let names = |partition| std::collections::BTreeSet::from_iter(committed(disk, "input", partition).iter().map(text));
    let restored = names(0);
    assert_eq!(restored, names(1), "a transaction shows in part");
    assert!(restored.iter().all(|name| world.commits.get(name).is_some_and(|ms| *ms <= stamp.closed_ms)));
    assert!(world.commits.iter().all(|(name, ms)| *ms >= stamp.time_ms || restored.contains(name)));
}

fn check_table(world: &World, disk: &MemoryDisk) {
    let records = committed(disk, "table", 0);
    let end = records.last().map_or(0, |last| last.offset.0 as usize + 1);
    let mut expected = BTreeMap::from_iter(world.table[..end].iter().cloned());
    let mut found = BTreeMap::from_iter(records.into_iter().map(|it| (it.key.unwrap(), it.value)));
    [&mut expected, &mut found].into_iter().for_each(|table| table.retain(|_, value| value.is_some()));
    assert_eq!(found, expected, "the table is not as it was at offset {end}");
}

/// What was there for all of the point's time is restored, and nothing that was there for none of it.
fn check_lossy(world: &World, plan: &Plan, disk: &MemoryDisk) {
    let Stamp { time_ms, closed_ms, .. } = plan.stamp;
    let topic = &plan.point.catalog.topics["lossy"];
    let mut restored = BTreeMap::new();
    for partition in 0..topic.partitions as usize {
        restored
            .extend(committed(disk, "lossy", partition).iter().map(|it| (text(it), (topic.id, partition, it.offset))));
    }
    for (value, life) in &world.lives {
        match restored.get(value) {
            Some(place) => {
                assert!(*place == life.place && life.from_ms <= closed_ms && life.until_ms >= time_ms, "{value}")
            }
            None => assert!(life.from_ms >= time_ms || life.until_ms <= closed_ms, "the record {value} is missing"),
        }
    }
}
