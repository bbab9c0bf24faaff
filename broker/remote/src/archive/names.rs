//! The keys of a copy's objects, after the prefix: `TOPIC-TOPICID/PARTITION/START-SEGMENTID.SUFFIX`.

use kraftd_wire::{Offset, Uuid};

use crate::segment::SegmentId;

pub const LOG: &str = ".log";
pub const INDEXES: &str = ".indexes";
pub const MANIFEST: &str = ".rsm-manifest";
/// The manifest is written last and deleted first, so that where there is one the copy is whole.
pub const IN_ORDER_OF_DELETION: [&str; 3] = [MANIFEST, INDEXES, LOG];
/// The folder of the record of a path's owner.
pub const OWNER: &str = "kraftd-owner";

/// An id may itself have a `-` in it, so it is found by its length.
const ID_LENGTH: usize = 22;

pub fn topic_folder(name: &str, id: Uuid) -> String {
    format!("{name}-{id}")
}

/// Without a suffix.
pub fn copy(id: &SegmentId, start: Offset) -> String {
    format!("{}/{}/{:020}-{}", topic_folder(&id.topic, id.topic_id), id.partition, start.0, id.id)
}

/// The start offset and the id of the copy that an object belongs to, by the last part of its key.
pub fn parse_object(key: &str) -> Option<(Offset, Uuid)> {
    let name = key.rsplit('/').next()?;
    let (start, id) = split_id(IN_ORDER_OF_DELETION.iter().find_map(|suffix| name.strip_suffix(suffix))?)?;
    Some((Offset(start.parse().ok().filter(|_| start.len() == 20)?), id))
}

fn split_id(text: &str) -> Option<(&str, Uuid)> {
    let (before, id) = text.split_at_checked(text.len().checked_sub(ID_LENGTH)?)?;
    Some((before.strip_suffix('-').filter(|before| !before.is_empty())?, id.parse().ok()?))
}
