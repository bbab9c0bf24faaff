//! Damaging one file of a broker's log directories.

use std::ops::Range;
use std::path::PathBuf;

use fastrand::Rng;
use kraftd_log::{Disk, MemoryDisk};
use kraftd_wire::batch::batches;
use kraftd_wire::{NodeId, TopicPartition};
use tracing::info;

use crate::checks::Event;
use crate::cluster::Cluster;

/// Where a batch's header has the fields that no checksum covers.
pub const BASE_OFFSET: Range<usize> = 0..8;
pub const UNCHECKED: Range<usize> = 0..17;

/// A kind of file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Segment,
    OffsetIndex,
    TimeIndex,
    TransactionIndex,
    ProducerSnapshot,
    LeaderEpochs,
    PartitionMetadata,
    /// kraftd's own list of what the segments must hold.
    Seals,
    /// One of the files beside the partitions' directories: their offsets, or the mark of a clean stop.
    Checkpoint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wound {
    FlippedBit,
    /// In a part of a batch that no checksum covers, which chance would seldom hit.
    FlippedHeaderBit,
    Missing,
    CutShort,
    /// It holds what it held some seconds ago, as after writes that the disk acknowledged and lost.
    Older,
}

impl Target {
    pub const ALL: [Self; 9] = [
        Self::Segment,
        Self::OffsetIndex,
        Self::TimeIndex,
        Self::TransactionIndex,
        Self::ProducerSnapshot,
        Self::LeaderEpochs,
        Self::PartitionMetadata,
        Self::Seals,
        Self::Checkpoint,
    ];

    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Segment => &[".log"],
            Self::OffsetIndex => &[".index"],
            Self::TimeIndex => &[".timeindex"],
            Self::TransactionIndex => &[".txnindex"],
            Self::ProducerSnapshot => &[".snapshot"],
            Self::LeaderEpochs => &["leader-epoch-checkpoint"],
            Self::PartitionMetadata => &["partition.metadata"],
            Self::Seals => &["ffff.deleted"],
            Self::Checkpoint => &["-offset-checkpoint", ".kafka_cleanshutdown"],
        }
    }
}

/// A file that is about to be damaged, and what it held when it was chosen.
pub struct Victim {
    node: NodeId,
    pub partition: TopicPartition,
    target: Target,
    pub path: PathBuf,
    pub earlier: Vec<u8>,
}

impl Victim {
    /// Every file of that kind which the node has for the partition and which is not empty, oldest first.
    pub fn all(cluster: &Cluster, node: NodeId, partition: &TopicPartition, target: Target) -> Vec<Self> {
        let machine = &cluster.machines[&node];
        let mut victims = Vec::new();
        for log_dir in &machine.config.log_dirs {
            let own = log_dir.join(partition.to_string());
            let Ok(own_files) = machine.disk.list(&own) else { continue };
            let (dir, files) = match target {
                Target::Checkpoint => (log_dir, machine.disk.list(log_dir).unwrap_or_default()),
                _ => (&own, own_files),
            };
            for file in files.iter().filter(|file| target.endings().iter().any(|it| file.name.ends_with(it))) {
                let path = dir.join(&file.name);
                if let Some(earlier) = machine.disk.read(&path).ok().flatten().filter(|bytes| !bytes.is_empty()) {
                    victims.push(Self { node, partition: partition.clone(), target, path, earlier });
                }
            }
        }
        victims
    }

    /// Does nothing if the file has gone meanwhile, or the wound would leave it as it is.
    pub fn wound(&self, cluster: &Cluster, wound: Wound, rng: &mut Rng) -> Option<()> {
        let mut bytes = cluster.machines[&self.node].disk.read(&self.path).ok()?.filter(|it| !it.is_empty())?;
        let anywhere = rng.u32(..bytes.len() as u32) as usize;
        let starts = batch_starts(&bytes).into_iter().filter(|_| self.target == Target::Segment);
        let batch_start = starts.take_while(|start| *start <= anywhere).last();
        match wound {
            Wound::Missing => return self.replace(cluster, None, "is missing"),
            Wound::FlippedBit | Wound::FlippedHeaderBit => {
                let in_header = batch_start.filter(|_| wound == Wound::FlippedHeaderBit);
                // The lowest byte of an offset or an epoch gives a wrong one that looks right.
                let within = [BASE_OFFSET.end - 1, UNCHECKED.end - 2, rng.u8(..UNCHECKED.end as u8).into()];
                let at = in_header.map_or(anywhere, |start| start + within[usize::from(rng.u8(..3))]);
                let bit = rng.u8(..8);
                bytes[at] ^= 1 << bit;
                return self.replace(cluster, Some(&bytes), &format!("has bit {bit} of byte {at} flipped"));
            }
            Wound::CutShort => bytes.truncate(batch_start.filter(|_| rng.bool()).unwrap_or(anywhere)),
            Wound::Older if bytes == self.earlier => return None,
            Wound::Older => bytes.clone_from(&self.earlier),
        }
        self.replace(cluster, Some(&bytes), &format!("is {wound:?}, with {} bytes", bytes.len()))
    }

    /// Gives the file these contents, or removes it, and tells the checks.
    pub fn replace(&self, cluster: &Cluster, contents: Option<&[u8]>, how: &str) -> Option<()> {
        let topic_id = cluster.quorum.lock().image().topic(&self.partition.topic)?.id;
        self.write(&cluster.machines[&self.node].disk, contents).ok()?;
        info!("{} of node {} {how}", self.path.display(), self.node);
        cluster.logs.lock().rot(self.node, topic_id, self.partition.partition);
        cluster.findings.reach(match self.target {
            Target::Segment => Event::SegmentDamaged,
            Target::TransactionIndex => Event::TransactionIndexDamaged,
            _ => Event::OtherFileDamaged,
        });
        Some(())
    }

    /// In place, so that the handles that are open see it too.
    fn write(&self, disk: &MemoryDisk, contents: Option<&[u8]>) -> std::io::Result<()> {
        let Some(contents) = contents else { return disk.remove_file(&self.path) };
        let file = disk.create(&self.path)?;
        file.write_all_at(&[contents], 0)?;
        file.sync()
    }
}

/// The position of each batch of a segment.
pub fn batch_starts(segment: &[u8]) -> Vec<usize> {
    let sizes = batches(segment).map_while(Result::ok).map(|batch| batch.size());
    sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect()
}
