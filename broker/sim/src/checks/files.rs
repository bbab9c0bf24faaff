//! Whether a replica that was damaged is whole again, as its files and its reads show.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_log::checkpoint::read_topic_id;
use kraftd_log::{AbortedTransaction, Bound, Disk, Log, Verdict};
use kraftd_wire::batch::{Batch, batches, crc32c};
use kraftd_wire::{LeaderEpoch, Offset, Uuid};

use super::committed::Committed;

/// Says what is still wrong, if anything is. What a compacted log lacks is left to its readers.
pub fn check_whole(disk: &dyn Disk, log: &Log, topic_id: Uuid, committed: &Committed) -> Result<(), String> {
    if read_topic_id(disk, log.dir()).ok().flatten() != Some(topic_id) {
        return Err("partition.metadata does not name its topic".to_owned());
    }
    let segments = live_segments(log).map(|base| read(disk, &log.dir().join(format!("{:020}.log", base.0))));
    let bytes = segments.collect::<Result<Vec<_>, _>>()?;
    let mut stored = Vec::new();
    for segment in &bytes {
        let mut found = batches(segment);
        for batch in found.by_ref() {
            stored.push(batch.and_then(|batch| batch.verify().map(|()| batch)).map_err(|error| error.to_string())?);
        }
        if !found.rest().is_empty() {
            return Err("a segment ends inside a batch".to_owned());
        }
    }
    if let Some(batch) = stored.iter().find(|it| it.last_offset() < log.high_watermark() && committed.contradicts(**it))
    {
        return Err(format!("another batch was committed at offset {}", batch.base_offset()));
    }
    check_offsets(&stored, log, committed.is_compacted)?;
    check_epochs(&stored, log, &read(disk, &log.dir().join("leader-epoch-checkpoint")).unwrap_or_default())?;
    check_transactions(&stored, log)?;
    check_seals(disk, log)?;
    check_indexes(log)
}

/// The bases of the segments, but for those that only wait for retention to remove them.
fn live_segments(log: &Log) -> impl Iterator<Item = Offset> {
    let bases = || log.segments().map(|segment| segment.base_offset);
    let first = bases().take_while(|base| *base <= log.local_start_offset()).last();
    bases().filter(move |base| Some(*base) >= first)
}

fn read(disk: &dyn Disk, path: &Path) -> Result<Vec<u8>, String> {
    disk.read(path).ok().flatten().ok_or_else(|| format!("{} is missing", path.display()))
}

fn check_offsets(stored: &[Batch<'_>], log: &Log, may_have_gaps: bool) -> Result<(), String> {
    let mut next = live_segments(log).next().unwrap_or_default();
    let spans = stored.iter().map(|batch| (batch.base_offset(), batch.next_offset()));
    for (base, after) in spans.chain([(log.end_offset(), log.end_offset())]) {
        if base < next || (base > next.max(log.local_start_offset()) && !may_have_gaps) {
            return Err(format!("offset {base} stands where {next} should"));
        }
        next = after;
    }
    Ok(())
}

/// The file is written by a flush, so it need not know of later batches.
fn check_epochs(stored: &[Batch<'_>], log: &Log, file: &[u8]) -> Result<(), String> {
    let entry = |line: &str| {
        let (epoch, start) = line.split_once(' ')?;
        Some((Offset(start.parse().ok()?), LeaderEpoch(epoch.parse().ok()?)))
    };
    let starts: BTreeMap<_, _> = String::from_utf8_lossy(file).lines().filter_map(entry).collect();
    let edges =
        |batch: &Batch<'_>| [batch.base_offset(), batch.last_offset()].map(|it| (it, Some(batch.leader_epoch())));
    for (offset, epoch) in stored.iter().flat_map(edges).filter(|(offset, _)| *offset >= log.local_start_offset()) {
        if log.epoch_at(offset) != epoch {
            return Err(format!("offset {offset} has {epoch:?}, but lies in {:?}", log.epoch_at(offset)));
        }
        if offset < log.recovery_point() && starts.range(..=offset).next_back().map(|(_, it)| *it) != epoch {
            return Err(format!("leader-epoch-checkpoint does not put offset {offset} in {epoch:?}"));
        }
    }
    Ok(())
}

/// A `read_committed` reader must be told to skip a batch if, and only if, the next marker of its producer aborts.
fn check_transactions(stored: &[Batch<'_>], log: &Log) -> Result<(), String> {
    let mut commits = BTreeMap::new();
    for batch in stored.iter().rev().filter(|batch| batch.is_transactional()) {
        let (producer, offset) = (batch.producer().id, batch.last_offset());
        if let Ok(Some(marker)) = batch.marker() {
            commits.insert(producer, marker.commit);
        } else if batch.record_count() > 0 && (log.local_start_offset()..log.last_stable_offset()).contains(&offset) {
            let fetched = log.read(offset, Bound::LastStable, 1, true).map_err(|error| error.to_string())?;
            let covers = |it: &AbortedTransaction| it.producer_id == producer && it.first_offset <= offset;
            if commits.get(&producer) != Some(&!fetched.aborted.iter().any(covers)) {
                return Err(format!("the aborted transactions at offset {offset} are {:?}", fetched.aborted));
            }
        }
    }
    Ok(())
}

/// Without them the loss of a closed segment would not show. They have their serial number first, and a checksum last.
fn check_seals(disk: &dyn Disk, log: &Log) -> Result<(), String> {
    let is_whole = |name: &str| {
        let serial = u64::from_str_radix(name.strip_prefix("seals-")?.split('-').next()?, 16).ok()?;
        let text = String::from_utf8(read(disk, &log.dir().join(name)).ok()?).ok()?;
        let text = text.strip_prefix(&format!("{serial}\n"))?;
        let (sealed, checksum) = text.split_at(text.rfind('\n')? + 1);
        Some(checksum.parse() == Ok(crc32c(sealed.as_bytes())))
    };
    let files = disk.list(log.dir()).unwrap_or_default();
    if log.segments().count() > 1 && !files.iter().any(|file| is_whole(&file.name) == Some(true)) {
        return Err("its seals are missing or damaged".to_owned());
    }
    Ok(())
}

/// Any of many offset and time indexes would be right, so the scrub judges those.
fn check_indexes(log: &Log) -> Result<(), String> {
    for mut job in live_segments(log).filter_map(|base| log.begin_scrub(base)) {
        match std::iter::repeat_with(|| job.step().1).find_map(|verdict| verdict) {
            Some(Verdict::Sound) => {}
            other => return Err(format!("a scrub finds {other:?}")),
        }
    }
    Ok(())
}
