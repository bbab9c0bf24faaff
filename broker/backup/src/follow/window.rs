//! What is seen while a cut is sought: the markers in the partitions, and looks at where the logs ended.

use std::collections::BTreeMap;

use kraftd_wire::batch::{Batch, Scratch};
use kraftd_wire::{Offset, ProducerId, TopicPartition};

use crate::format::{OFFSETS_TOPIC, PartitionId};
use crate::groups::decode_commit;
use crate::source::{Offsets, Partition};

#[derive(Debug, Default)]
pub struct Window {
    pub trails: BTreeMap<(PartitionId, ProducerId), Trail>,
    /// The first is of all partitions, and is the least that the cut holds.
    pub looks: Vec<Look>,
}

/// The high watermarks of partitions, between two sets of those of `__transaction_state`.
#[derive(Debug, Clone)]
pub struct Look {
    pub before: Offsets,
    pub ends: Offsets,
    pub after: Offsets,
}

/// One producer's transactions in one partition.
#[derive(Debug, Default)]
pub struct Trail {
    pub endings: Vec<Ending>,
    open: Option<Written>,
}

/// A marker, and the records that it ends.
#[derive(Debug)]
pub struct Ending {
    pub offset: Offset,
    pub epoch: i16,
    pub commits: bool,
    /// `None` if it has none in the window. A trail's first may have some before that.
    pub written: Option<Written>,
}

#[derive(Debug)]
pub struct Written {
    pub first: Offset,
    pub end: Offset,
    /// The groups' offsets among them.
    pub consumed: Vec<(TopicPartition, Offset)>,
}

impl Window {
    pub fn observe(&mut self, partition: &Partition, batch: &Batch) -> Result<(), Box<dyn std::error::Error>> {
        if !batch.is_transactional() {
            return Ok(());
        }
        let trail = self.trails.entry((partition.id, batch.producer().id)).or_default();
        let offset = batch.base_offset();
        if let Some(marker) = batch.marker()? {
            let epoch = batch.producer().epoch;
            trail.endings.push(Ending { offset, epoch, commits: marker.commit, written: trail.open.take() });
        } else if !batch.is_control() {
            let written =
                trail.open.get_or_insert_with(|| Written { first: offset, end: offset, consumed: Vec::new() });
            written.end = batch.next_offset();
            if &*partition.name.topic == OFFSETS_TOPIC {
                for record in batch.records(&mut Scratch::default())? {
                    if let Some(((_, name), Some(commit))) = decode_commit(&record?)? {
                        written.consumed.push((name, commit.offset));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Trail {
    /// The endings that can have records, with their indexes. The others cannot show a transaction in part.
    pub fn with_records(&self) -> impl Iterator<Item = (usize, &Ending)> {
        self.endings.iter().enumerate().filter(|(index, ending)| *index == 0 || ending.written.is_some())
    }
}
