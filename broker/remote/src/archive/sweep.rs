//! Finding and deleting objects by their keys alone, under one prefix.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use kraftd_wire::{Offset, Uuid};

use super::names;
use crate::segment::SegmentId;
use crate::store::{Store, StoreError};

/// By start offset and id, each copy that has any object, and whether it has them all.
pub type StoredCopies = BTreeMap<(Offset, Uuid), bool>;

pub async fn copies(
    store: &dyn Store,
    prefix: &str,
    name: &str,
    id: Uuid,
    partition: i32,
) -> Result<StoredCopies, StoreError> {
    let mut objects = store.list(&format!("{prefix}{}/{partition}", names::topic_folder(name, id)));
    let mut counts = BTreeMap::<_, usize>::new();
    while let Some(object) = objects.try_next().await? {
        if let Some(copy) = names::parse_object(&object.key) {
            *counts.entry(copy).or_default() += 1;
        }
    }
    Ok(counts.into_iter().map(|(copy, count)| (copy, count == names::IN_ORDER_OF_DELETION.len())).collect())
}

pub async fn delete_copy(store: &dyn Store, prefix: &str, id: &SegmentId, start: Offset) -> Result<(), StoreError> {
    let name = names::copy(id, start);
    for suffix in names::IN_ORDER_OF_DELETION {
        store.delete(&format!("{prefix}{name}{suffix}")).await?;
    }
    Ok(())
}
