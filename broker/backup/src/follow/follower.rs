//! One run of a backup, and its rounds.

use std::time::Duration;

use kraftd_wire::Offset;

use super::audit::audit;
use super::copier::{Compared, Copied, Copier, Part, Side};
use super::decisions::Decisions;
use super::owner::Claim;
use super::scan::scan;
use super::writer::Writer;
use super::{Fault, Options, cut, history};
use crate::Archive;
use crate::format::{Catalog, Copy, Cut, History, REMOTE_METADATA_TOPIC, Saved, Stamp, State, TRANSACTIONS_TOPIC};
use crate::source::{Edge, Layout, Offsets, Source};

/// Restore points expire in steps of this part of the retention, since each step is followed by a sweep of all packs.
const EXPIRY_STEPS: i64 = 8;
/// The least time that a round has for copying, however short the interval.
const LEAST_COPY_MS: i64 = 2000;

pub struct Follower<S> {
    source: S,
    archive: Archive,
    options: Options,
    claim: Claim,
    /// `None` until the path has been taken over.
    run: Option<Run>,
}

struct Run {
    state: State,
    writer: Writer,
    layout: Layout,
    compared: Compared,
    decisions: Decisions,
    pending_records: u64,
    /// Where the latest restore point of this run ends each partition.
    pointed: Offsets,
    /// The time by which restore points expire.
    expiry_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Round {
    /// A restore point is stored. [`Follower::rest`] comes next.
    Point(Stamp),
    /// The next round should follow at once.
    Behind,
}

impl<S: Source> Follower<S> {
    pub fn new(source: S, archive: Archive, options: Options) -> Self {
        Self { source, archive, claim: Claim::new(options.owner.clone()), options, run: None }
    }

    pub fn source(&self) -> &S {
        &self.source
    }

    /// That of the last state which is known to be stored.
    pub fn history(&self) -> Option<&History> {
        self.run.as_ref().map(|run| run.writer.confirmed())
    }

    /// The offsets that the last round has left uncopied.
    pub fn pending_records(&self) -> u64 {
        self.run.as_ref().map_or(0, |run| run.pending_records)
    }

    pub async fn round(&mut self) -> Result<Round, Fault> {
        let Self { source, archive, options, .. } = self;
        let began_ms = source.now_ms();
        let layout = source.layout().await?;
        self.claim.check(archive, &layout).await?;
        let run = match &mut self.run {
            Some(run) => run,
            none => none.insert(Run::open(archive, &layout, options).await?),
        };
        run.writer.confirm().await?;
        run.adopt(source.catalog(&layout).await?, layout, began_ms);

        let saved_bytes = run.writer.confirmed().saved_bytes;
        let outcome = run.advance(source, archive, options, began_ms).await;
        // What was copied is kept even though no point came of it, so that a kill costs little.
        let is_due = matches!(outcome, Ok(Round::Behind) | Err(Fault::Cluster(_) | Fault::NoCut(_)));
        if is_due && run.state.history.saved_bytes > saved_bytes {
            run.writer.save(&mut run.state).await?;
        }
        outcome
    }

    /// Spends the time until the round after `point` on renewals, and waits out the rest.
    pub async fn rest(&mut self, point: Stamp) -> Result<(), Fault> {
        let interval_ms = in_ms(self.options.interval);
        let until_ms = point.time_ms.min(self.source.now_ms()).saturating_add(interval_ms);
        let Some(run) = &mut self.run else { return Ok(()) };
        let renewed = run.renew(&self.source, &self.options, until_ms).await;
        let left_ms = (until_ms - self.source.now_ms()).clamp(0, interval_ms);
        run.writer.beside(self.source.pause(Duration::from_millis(left_ms.unsigned_abs()))).await;
        renewed
    }
}

impl Run {
    async fn open(archive: &Archive, layout: &Layout, options: &Options) -> Result<Self, Fault> {
        let (writer, state) = Writer::open(archive, &layout.cluster_id, options.pack_bytes).await?;
        let layout = Layout::default();
        Ok(Self {
            expiry_ms: state.history.latest.map_or(i64::MAX, |latest| latest.time_ms),
            pointed: Offsets::new(),
            state,
            writer,
            layout,
            compared: Compared::new(),
            decisions: Decisions::default(),
            pending_records: 0,
        })
    }

    fn copier<'a, S>(&'a mut self, source: &'a S) -> (Copier<'a, S>, &'a mut Decisions) {
        let Self { state, writer, layout, compared, decisions, .. } = self;
        (Copier { source, layout, state, writer, compared }, decisions)
    }

    /// Makes the state's partitions those of the cluster.
    fn adopt(&mut self, mut catalog: Catalog, layout: Layout, now_ms: i64) {
        catalog.topics.retain(|name, _| ![TRANSACTIONS_TOPIC, REMOTE_METADATA_TOPIC].contains(&name.as_str()));
        let State { history, partitions, .. } = &mut self.state;
        let mut known = std::mem::take(partitions);
        for id in catalog.partitions() {
            let new = || Saved { copy: Copy::new(Offset(0), history.new_tag(), now_ms), renewal: None, cut: None };
            partitions.insert(id, known.remove(&id).unwrap_or_else(new));
            history.leader_epoch = history.leader_epoch.max(layout.partitions[&id].leader_epoch);
        }
        self.compared.retain(|(id, _), _| partitions.contains_key(id));
        self.state.catalog = catalog;
        self.layout = layout;
    }

    async fn advance(
        &mut self,
        source: &impl Source,
        archive: &Archive,
        options: &Options,
        began_ms: i64,
    ) -> Result<Round, Fault> {
        if self.catch_up(source, in_ms(options.interval).max(LEAST_COPY_MS)).await? != Copied::All {
            return Ok(Round::Behind);
        }
        if self.state.history.is_audit_due {
            let has_cut = audit(source, &self.layout, &mut self.state).await?;
            self.state.history.is_audit_due = false;
            if has_cut {
                return Ok(Round::Behind);
            }
        }
        let (mut copier, decisions) = self.copier(source);
        let Some(cuts) = cut::find(&mut copier, decisions).await? else { return Ok(Round::Behind) };
        // Points stay in the order of their times, even if the clock is set back.
        let time_ms = self.state.history.latest.map_or(began_ms, |latest| began_ms.max(latest.closed_ms + 1));
        let stamp = Stamp { number: self.state.history.number + 1, time_ms, closed_ms: source.now_ms().max(time_ms) };
        // Points cannot be made again, so neither a clock that leaps nor a long stop takes them all at once.
        self.expiry_ms = time_ms.min(self.expiry_ms.saturating_add(super::status::lag_limit_ms(options.interval)));
        self.expire(archive, self.expiry_ms, in_ms(options.retention)).await?;
        self.writer.flush().await?;

        history::add_point(&mut self.state.history, stamp, super::status::lag_limit_ms(options.interval));
        for (saved, cut) in self.state.partitions.values_mut().zip(cuts.into_values()) {
            saved.copy.first_bytes.get_or_insert(saved.copy.bytes);
            saved.cut = (cut != Cut::at(saved.copy.end)).then_some(cut);
        }
        let stored = self.writer.save(&mut self.state).await;
        if stored.is_ok() {
            self.pointed = self.state.partitions.iter().map(|(id, saved)| (*id, saved.cut().end)).collect();
        }
        self.state.partitions.values_mut().for_each(|saved| saved.cut = None);
        stored.map(|()| Round::Point(stamp))
    }

    /// The starts are taken before the cut: a later one could lie beyond a group's offset in the cut.
    async fn catch_up(&mut self, source: &impl Source, within_ms: i64) -> Result<Copied, Fault> {
        let saved = Vec::from_iter(self.state.partitions.keys().map(|id| &self.layout.partitions[id]));
        let starts = scan(source, saved.iter().copied(), Edge::Start).await;
        let ends = scan(source, saved, Edge::HighWatermark).await;
        let now_ms = source.now_ms();
        for (id, start) in &starts.offsets {
            let partition = &self.layout.partitions[id];
            if let Some(pointed) = self.pointed.get(id) {
                Part::of(&mut self.state, partition, Side::Copy).note_unpointed(*pointed..*start, now_ms);
            }
            for side in [Side::Copy, Side::Renewal] {
                Part::of(&mut self.state, partition, side).advance_start(*start, now_ms);
            }
        }
        let copied = self.copier(source).0.copy(Side::Copy, &ends.offsets, now_ms + within_ms, None).await;
        let pending = ends.offsets.iter().map(|(id, end)| (*end - self.state.partitions[id].copy.end).max(0));
        self.pending_records = pending.fold(0, i64::saturating_add).unsigned_abs();
        starts.failure.or(ends.failure).map_or(copied, |error| Err(error.into()))
    }

    /// The newest point beyond the retention stays, so that every time within it can be restored.
    async fn expire(&mut self, archive: &Archive, now_ms: i64, retention_ms: i64) -> Result<(), Fault> {
        let history = &mut self.state.history;
        let Some((earliest, latest)) = history.earliest.zip(history.latest) else { return Ok(()) };
        let horizon_ms = now_ms.saturating_sub(retention_ms);
        if earliest.time_ms > horizon_ms.saturating_sub(retention_ms / EXPIRY_STEPS) {
            return Ok(());
        }
        match archive.search(earliest, latest, horizon_ms).await {
            Err(error) if error.is_loss() => tracing::warn!("No restore point expires yet, since {error}"),
            found => found?.into_iter().for_each(|stamp| history::expire_before(history, stamp)),
        }
        Ok(())
    }

    /// A copy keeps every value that a key has had. So once it has doubled, the compacted log is copied anew beside it.
    async fn renew(&mut self, source: &impl Source, options: &Options, deadline_ms: i64) -> Result<(), Fault> {
        let now_ms = source.now_ms();
        let is_due = |copy: &Copy| {
            let Some(first) = copy.first_bytes else { return false };
            let is_old = now_ms - copy.began_ms > in_ms(options.retention);
            copy.bytes > 2 * first && (is_old || copy.bytes - first > options.renewal_bytes)
        };
        let State { history, catalog, partitions } = &mut self.state;
        let mut ends = Offsets::new();
        for id in catalog.topics.values().filter(|it| it.cleanup.compacts).flat_map(|it| it.partition_ids()) {
            let Some(saved) = partitions.get_mut(&id) else { continue };
            if saved.renewal.is_none() && is_due(&saved.copy) {
                saved.renewal = Some(Copy::new(saved.copy.start, history.new_tag(), now_ms));
            }
            ends.extend(saved.renewal.is_some().then_some((id, saved.copy.end)));
        }
        let copied = self.copier(source).0.copy(Side::Renewal, &ends, deadline_ms, None).await;
        for (id, saved) in &mut self.state.partitions {
            let Some(renewal) = saved.renewal.take_if(|it| it.end >= saved.copy.end || !ends.contains_key(id)) else {
                continue;
            };
            if ends.contains_key(id) && renewal.start <= saved.copy.end {
                saved.copy = renewal;
                self.compared.remove(&(*id, Side::Copy));
            }
        }
        copied.map(drop)
    }
}

fn in_ms(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
