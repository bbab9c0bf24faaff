//! Checks every object of a backup, and that every restore point has all its records.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::stream::{self, StreamExt};
use kraftd_wire::Offset;

use crate::format::{History, PartitionId, Saved, Stamp, State};
use crate::reader::PACKS_AT_ONCE;
use crate::{Archive, Error, Progress, Time};

const STATES_AT_ONCE: usize = 16;

#[derive(Debug, Default)]
pub struct Verdict {
    pub objects: u64,
    pub bytes: u64,
    pub whole_points: u64,
    pub latest_whole_ms: Option<i64>,
    /// A sentence for each thing that is damaged or missing.
    pub faults: Vec<String>,
}

/// The offsets that sound chunks hold, for each partition and tag. Chunks that join are one range.
#[derive(Default)]
struct Held(BTreeMap<(PartitionId, u64), Vec<Range<Offset>>>);

/// Records that are in no sound chunk, and the times of the first and the last point that needs them.
struct Lack {
    name: String,
    offsets: Range<Offset>,
    first_ms: i64,
    last_ms: i64,
}

pub async fn verify(archive: &Archive, progress: &dyn Fn(Progress)) -> Result<Verdict, Error> {
    let newest = archive.state_numbers().await?.pop().ok_or_else(|| archive.no_backup())?;
    let history = archive.history().await?;
    let mut verdict = Verdict::default();
    let held = check_packs(archive, &history, progress, &mut verdict).await?;
    // A run may have gone on meanwhile, and swept what expired.
    let first = archive.history().await?.earliest.map_or(1, |earliest| earliest.number);
    check_states(archive, first..newest.max(history.number) + 1, &held, &mut verdict).await?;
    Ok(verdict)
}

async fn check_packs(
    archive: &Archive,
    history: &History,
    progress: &dyn Fn(Progress),
    verdict: &mut Verdict,
) -> Result<Held, Error> {
    let mut packs = archive.packs().await?;
    packs.retain(|pack| history.counts(pack.id));
    let total_bytes = packs.iter().map(|pack| pack.size).sum();
    let read = async |pack| (pack, archive.chunks(pack, |_| true).await);
    let mut reads = stream::iter(packs).map(read).buffered(PACKS_AT_ONCE);
    let mut held = Held::default();
    while let Some((pack, outcome)) = reads.next().await {
        match outcome {
            Ok(chunks) => {
                chunks.into_iter().for_each(|(it, _)| held.add(it.chunk.partition, it.chunk.tag, it.chunk.offsets));
            }
            Err(error @ Error::Damaged { .. }) => verdict.faults.push(format!("{error}.")),
            // It was swept since the listing. If a point needs it, that shows below.
            Err(error) if error.is_loss() => {}
            Err(error) => return Err(error),
        }
        verdict.objects += 1;
        verdict.bytes += pack.size;
        progress(Progress { done_bytes: verdict.bytes, total_bytes });
    }
    Ok(held)
}

async fn check_states(archive: &Archive, numbers: Range<u64>, held: &Held, verdict: &mut Verdict) -> Result<(), Error> {
    let mut lacks = BTreeMap::<(PartitionId, Offset), Lack>::new();
    let mut base: Option<State> = None;
    let mut reads = stream::iter(numbers).map(|number| archive.stored(number)).buffered(STATES_AT_ONCE);
    while let Some(stored) = reads.next().await {
        let resolving = async {
            let stored = stored?;
            let Some(number) = stored.base else { return stored.resolve(None) };
            if base.as_ref().is_none_or(|base| base.history.number != number) {
                base = Some(archive.state(number).await?);
            }
            stored.resolve(base.as_ref())
        };
        let state = match resolving.await {
            Ok(state) => state,
            Err(error) if error.is_loss() => {
                verdict.faults.push(format!("{error}."));
                verdict.faults.dedup();
                continue;
            }
            Err(error) => return Err(error),
        };
        verdict.objects += 1;
        let Some(Stamp { time_ms, .. }) = state.history.point() else { continue };
        let found = state.partitions.iter().filter_map(|(id, saved)| Some((*id, held.first_lack(*id, saved)?)));
        let found = Vec::from_iter(found);
        if found.is_empty() {
            verdict.whole_points += 1;
            verdict.latest_whole_ms = Some(time_ms);
        }
        for (id, offsets) in found {
            let new =
                || Lack { name: state.catalog.name_of(id), offsets: offsets.clone(), first_ms: time_ms, last_ms: 0 };
            // Points differ in where they start and end, so a lack is known by the chunk before it.
            let lack = lacks.entry((id, held.end_before(id, offsets.start))).or_insert_with(new);
            lack.offsets.end = lack.offsets.end.max(offsets.end);
            lack.last_ms = time_ms;
        }
    }
    verdict.faults.extend(lacks.into_values().map(|Lack { name, offsets, first_ms, last_ms }| {
        format!(
            "Offsets {} to {} of {name} are in no sound object. The restore points from {} to {} need them.",
            offsets.start,
            offsets.end - 1,
            Time(first_ms),
            Time(last_ms)
        )
    }));
    Ok(())
}

impl Held {
    fn add(&mut self, id: PartitionId, tag: u64, offsets: Range<Offset>) {
        let ranges = self.0.entry((id, tag)).or_default();
        match ranges.last_mut() {
            Some(last) if last.end == offsets.start => last.end = offsets.end,
            _ => ranges.push(offsets),
        }
    }

    fn first_lack(&self, id: PartitionId, saved: &Saved) -> Option<Range<Offset>> {
        let cut_end = saved.cut().end;
        saved.copy.stretches.iter().find_map(|stretch| {
            let needed = saved.copy.stretch(stretch.tag)?;
            let ranges = self.0.get(&(id, stretch.tag)).map_or(&[][..], Vec::as_slice);
            let start = ranges.iter().find(|range| range.contains(&needed.start)).map_or(needed.start, |it| it.end);
            let end = ranges.iter().find(|range| range.start > start).map_or(needed.end, |it| it.start);
            Some(start..end.min(needed.end).min(cut_end)).filter(|lack| !lack.is_empty())
        })
    }

    fn end_before(&self, id: PartitionId, offset: Offset) -> Offset {
        let ends = self.0.range((id, 0)..=(id, u64::MAX)).flat_map(|(_, ranges)| ranges).map(|range| range.end);
        ends.filter(|end| *end <= offset).max().unwrap_or_default()
    }
}
