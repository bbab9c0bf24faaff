//! Finding and deleting objects by their keys alone, under one prefix.

use std::collections::BTreeSet;
use std::future::ready;

use futures::{StreamExt, TryStreamExt, stream};
use kraftd_wire::{Offset, Uuid};

use super::{manifest, names};
use crate::segment::SegmentId;
use crate::store::{Store, StoreError};

const DELETIONS_AT_ONCE: usize = 8;

pub async fn topics(store: &dyn Store, prefix: &str) -> Result<Vec<(String, Uuid)>, StoreError> {
    let (folder, start) = prefix.rsplit_once('/').unwrap_or(("", prefix));
    let folders = store.folders(folder).await?;
    let ours = || folders.iter().filter_map(|name| name.strip_prefix(start));
    // With the prefixes `a` and `a2`, the second cluster's topic `t` looks like a topic `2t` of the first.
    let longer = Vec::from_iter(ours().filter_map(|name| name.strip_suffix(names::OWNER)).filter(|it| !it.is_empty()));
    let unambiguous = ours().filter(|name| !longer.iter().any(|other| name.starts_with(other)));
    Ok(unambiguous.filter_map(names::parse_topic_folder).collect())
}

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

pub async fn delete_topic(store: &dyn Store, prefix: &str, name: &str, id: Uuid) -> Result<(), StoreError> {
    let objects = store.list(&format!("{prefix}{}", names::topic_folder(name, id)));
    let keys: Vec<String> = objects.map_ok(|object| object.key).try_collect().await?;
    let of_copies = keys.into_iter().filter(|key| names::parse_object(key).is_some());
    let (manifests, others): (Vec<_>, Vec<_>) = of_copies.partition(|key| key.ends_with(names::MANIFEST));
    if let Some(key) = manifests.first()
        && names_another_topic(store, key, name).await?
    {
        return Ok(());
    }
    for keys in [manifests, others] {
        let deletions = stream::iter(keys).map(|key| async move { store.delete(&key).await });
        deletions.buffer_unordered(DELETIONS_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(())
}

/// Such a folder belongs to a longer prefix, which Apache Kafka may use without a record of its owner.
async fn names_another_topic(store: &dyn Store, key: &str, name: &str) -> Result<bool, StoreError> {
    match store.get(key, manifest::MOST_BYTES).await {
        Ok(json) => Ok(manifest::topic_of(&json).is_some_and(|topic| topic != name && name.ends_with(&topic))),
        Err(StoreError::NotFound(_)) => Ok(false),
        Err(error) => Err(error),
    }
}
