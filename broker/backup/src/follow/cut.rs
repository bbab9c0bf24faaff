//! Finds a consistent cut of a running cluster: it looks at the logs' ends, copies that far, and looks again if it must.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use kraftd_wire::{Offset, TopicPartition};

use super::Fault;
use super::closure::{Closed, Unsettled, close};
use super::copier::{Copied, Copier, Side};
use super::decisions::{Decisions, ends};
use super::scan::scan;
use super::window::{Look, Window};
use crate::format::{Cut, OFFSETS_TOPIC, PartitionId, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::source::{Edge, Layout, Offsets, Partition, Source};

/// A window that has not been settled by then is given up for a new one.
const WINDOW_MS: i64 = 10_000;
const ATTEMPTS: u32 = 40;
const LOOKS_IN_AN_ATTEMPT: usize = 3;
const WITNESSES: usize = 3;
const PAUSE_STEP: Duration = Duration::from_millis(2);

struct Search<'a, 'b, S> {
    copier: &'a mut Copier<'b, S>,
    decisions: &'a mut Decisions,
    /// The partitions of `__transaction_state`.
    log: Vec<&'b Partition>,
    saved: Vec<&'b Partition>,
    ids: BTreeMap<TopicPartition, PartitionId>,
    window: Window,
    deadline_ms: i64,
}

/// The copies must have nearly caught up. `None` if the copying has run out of time, or must begin a new round.
pub async fn find<S: Source>(
    copier: &mut Copier<'_, S>,
    decisions: &mut Decisions,
) -> Result<Option<BTreeMap<PartitionId, Cut>>, Fault> {
    let Copier { source, layout, .. } = *copier;
    let saved = Vec::from_iter(copier.state.partitions.keys().map(|id| &layout.partitions[id]));
    let mut search = Search {
        copier,
        decisions,
        log: layout.partitions.values().filter(|it| &*it.name.topic == TRANSACTIONS_TOPIC).collect(),
        ids: saved.iter().map(|it| (it.name.clone(), it.id)).collect(),
        saved,
        window: Window::default(),
        deadline_ms: source.now_ms() + WINDOW_MS,
    };
    let Some(Closed { cuts, strangers }) = search.run().await? else { return Ok(None) };
    for after in witnessed(source, layout).await? {
        check_unchanged(source, layout, &after, &strangers).await?;
    }
    let is_whole = |(id, cut): (&PartitionId, &Cut)| {
        let copy = &copier.state.partitions[id].copy;
        copy.whole_from.max(copy.start) <= cut.plain_end
    };
    Ok(cuts.iter().all(is_whole).then_some(cuts))
}

impl<S: Source> Search<'_, '_, S> {
    async fn run(&mut self) -> Result<Option<Closed>, Fault> {
        let source = self.copier.source;
        self.decisions.open_window(source, &self.log, self.deadline_ms).await?;
        let first = self.first_look().await?;
        self.decisions.read(source, &self.log, &first.after, self.deadline_ms).await?;
        if !self.decisions.taken().iter().any(|it| it.commits && it.prepared_at < first.after[&it.shard]) {
            let cuts = first.ends.iter().map(|(id, end)| (*id, Cut::at(*end))).collect();
            return Ok(self.copy(&first.ends).await?.then_some(Closed { cuts, strangers: BTreeSet::new() }));
        }
        self.window.looks.push(first);
        let mut attempt = 0;
        loop {
            self.look_again().await?;
            let limits = scan(source, self.saved.iter().copied(), Edge::HighWatermark).await.whole()?;
            if !self.copy(&limits).await? {
                return Ok(None);
            }
            attempt += 1;
            let (id, producer) = match close(&self.window, self.decisions.taken(), &self.ids, &limits) {
                Ok(closed) => return Ok(Some(closed)),
                Err(Unsettled::Unknown(_)) if attempt < ATTEMPTS && source.now_ms() < self.deadline_ms => {
                    source.pause(PAUSE_STEP * attempt).await;
                    continue;
                }
                Err(Unsettled::Unknown(key) | Unsettled::Contradiction(key)) => key,
            };
            let name = &self.copier.layout.partitions[&id].name;
            return Err(Fault::NoCut(format!("the markers of producer {producer} in {name} cannot be told apart")));
        }
    }

    /// Groups' progress is looked at first, so that it lies within the records, and so does all that came of it.
    async fn first_look(&self) -> Result<Look, Fault> {
        let source = self.copier.source;
        let is_progress = |it: &&Partition| [OFFSETS_TOPIC, SHARE_STATE_TOPIC].contains(&&*it.name.topic);
        let (progress, records): (Vec<_>, Vec<_>) = self.saved.iter().copied().partition(is_progress);
        let before = ends(source, &self.log).await?;
        let mut seen = scan(source, progress, Edge::HighWatermark).await.whole()?;
        seen.extend(scan(source, records, Edge::HighWatermark).await.whole()?);
        Ok(Look { before, ends: seen, after: ends(source, &self.log).await? })
    }

    /// Only at the partitions with new markers, since the quicker a look is, the more it tells.
    async fn look_again(&mut self) -> Result<(), Fault> {
        let Copier { source, layout, .. } = *self.copier;
        let named = self.decisions.taken().iter().flat_map(|it| &it.partitions).filter_map(|name| self.ids.get(name));
        let named = BTreeSet::from_iter(named.copied());
        let mut before = ends(source, &self.log).await?;
        for _ in 0..LOOKS_IN_AN_ATTEMPT {
            let seen =
                scan(source, named.iter().map(|id| &layout.partitions[id]), Edge::HighWatermark).await.whole()?;
            let after = ends(source, &self.log).await?;
            self.window.looks.push(Look { before, ends: seen, after: after.clone() });
            before = after;
        }
        self.decisions.read(source, &self.log, &before, self.deadline_ms).await
    }

    async fn copy(&mut self, ends: &Offsets) -> Result<bool, Fault> {
        Ok(self.copier.copy(Side::Copy, ends, self.deadline_ms, Some(&mut self.window)).await? == Copied::All)
    }
}

/// A broker that is cut off from the controller goes on telling what it knew, so several are asked.
async fn witnessed(source: &impl Source, layout: &Layout) -> Result<Vec<Layout>, Fault> {
    let answers = join_all(layout.addresses.keys().take(WITNESSES).map(|broker| source.layout_at(*broker))).await;
    let given = Vec::from_iter(answers.into_iter().flatten());
    Ok(if given.is_empty() { vec![source.layout().await?] } else { given })
}

/// A deposed leader may have given an old high watermark. A new partition may hold a part of a transaction, or what an
/// application wrote before it committed an offset that is in the cut.
async fn check_unchanged(
    source: &impl Source,
    before: &Layout,
    after: &Layout,
    strangers: &BTreeSet<TopicPartition>,
) -> Result<(), Fault> {
    let has_changed =
        |it: &&Partition| after.partitions.get(&it.id).is_none_or(|now| now.leader_epoch > it.leader_epoch);
    let new = Vec::from_iter(after.partitions.values().filter(|it| !before.partitions.contains_key(&it.id)));
    let ends = scan(source, new.iter().copied(), Edge::HighWatermark).await.offsets;
    let is_missed = |it: &&Partition| {
        let is_coordinators = [TRANSACTIONS_TOPIC, OFFSETS_TOPIC].contains(&&*it.name.topic);
        is_coordinators || strangers.contains(&it.name) || ends.get(&it.id) != Some(&Offset(0))
    };
    match before.partitions.values().find(has_changed).or_else(|| new.into_iter().find(is_missed)) {
        Some(partition) => Err(Fault::NoCut(format!("{} changed meanwhile", partition.name))),
        None => Ok(()),
    }
}
