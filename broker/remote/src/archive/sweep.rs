//! Finding and deleting objects by their keys alone, under one prefix.

use std::collections::BTreeSet;
use std::future::ready;

use futures::TryStreamExt;
use kraftd_wire::{Offset, Uuid};

use super::names;
use crate::segment::SegmentId;
use crate::store::{Store, StoreError};

pub async fn copies(
    store: &dyn Store,
    prefix: &str,
    name: &str,
    id: Uuid,
    partition: i32,
) -> Result<Vec<(Offset, Uuid)>, StoreError> {
    let objects = store.list(&format!("{prefix}{}/{partition}", names::topic_folder(name, id)));
    let found: BTreeSet<_> =
        objects.try_filter_map(|object| ready(Ok(names::parse_object(&object.key)))).try_collect().await?;
    Ok(found.into_iter().collect())
}

pub async fn delete_copy(store: &dyn Store, prefix: &str, id: &SegmentId, start: Offset) -> Result<(), StoreError> {
    let name = names::copy(id, start);
    for suffix in names::IN_ORDER_OF_DELETION {
        store.delete(&format!("{prefix}{name}{suffix}")).await?;
    }
    Ok(())
}
