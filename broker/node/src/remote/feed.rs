//! Reading `__remote_log_metadata` as it grows, with one waiting fetch at each of its leaders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kraftd_metadata::Image;
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_remote::metadata::{Catalog, Event, TOPIC};
use kraftd_wire::batch::{BatchError, Scratch, batches};
use kraftd_wire::{ErrorCode, NodeId, Offset, Uuid};

use super::journal::{Journal, PAUSE, Read, Shard};
use crate::race::race;

const WAIT_MS: i32 = 5000;
const PATIENCE: Duration = Duration::from_secs(20);
const FETCH_BYTES: i32 = 1 << 20;

/// Where the topic's partitions are.
#[derive(Debug, Default, PartialEq, Eq)]
struct Layout {
    topic_id: Uuid,
    shards: usize,
    by_leader: BTreeMap<NodeId, Vec<i32>>,
}

impl Layout {
    fn of(image: &Image) -> Self {
        let Some(topic) = image.topic(TOPIC) else { return Self::default() };
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for (index, state) in topic.partitions().filter(|(_, state)| state.leader.known().is_some()) {
            by_leader.entry(state.leader).or_default().push(index);
        }
        Self { topic_id: topic.id, shards: topic.partition_count(), by_leader }
    }
}

pub(super) async fn follow(journal: Arc<Journal>) {
    let metadata = &journal.shared.metadata;
    loop {
        let layout = Layout::of(&metadata.get().image);
        adopt(&mut journal.read.lock(), &layout);
        let readers = layout.by_leader.iter().map(|(&leader, shards)| read_from(&journal, leader, shards));
        let reading = async {
            join_all(readers).await;
            std::future::pending::<()>().await
        };
        race(metadata.wait_until(|it| Layout::of(&it.image) != layout), reading).await;
    }
}

fn adopt(read: &mut Read, layout: &Layout) {
    if read.topic_id != layout.topic_id {
        *read = Read { topic_id: layout.topic_id, ..Read::default() };
    }
    read.shards.resize(layout.shards, Shard::default());
}

async fn read_from(journal: &Journal, leader: NodeId, shards: &[i32]) {
    let shared = &journal.shared;
    loop {
        let request = request(&journal.read.lock(), shards);
        let response = journal.brokers.call(leader, &request, shared.after(PATIENCE)).await;
        let response = response.ok().filter(|response| response.error_code.is_ok());
        let mut is_well = response.is_some();
        for data in response.into_iter().flat_map(|it| it.responses).flat_map(|topic| topic.partitions) {
            let index = data.partition_index;
            let taken = match data.error_code {
                _ if !shards.contains(&index) => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                ErrorCode::NONE => take(&mut journal.read.lock(), data).map_err(|error| error.code()),
                ErrorCode::OFFSET_OUT_OF_RANGE => start_over(journal, index).await,
                error => Err(error),
            };
            is_well &= taken.inspect_err(|code| tracing::debug!("Cannot read {TOPIC}-{index}: {code}")).is_ok();
        }
        journal.advanced.set(());
        if !is_well {
            shared.sleep(PAUSE).await;
        }
    }
}

fn request(read: &Read, shards: &[i32]) -> FetchRequest {
    let wanted = |&index: &i32| FetchPartition {
        partition: index,
        fetch_offset: read.shards[index as usize].position,
        partition_max_bytes: FETCH_BYTES,
        ..Default::default()
    };
    let partitions = shards.iter().map(wanted).collect();
    let is_loading = shards.iter().any(|&index| !read.shards[index as usize].is_loaded);
    FetchRequest {
        max_wait_ms: if is_loading { 0 } else { WAIT_MS },
        min_bytes: 1,
        max_bytes: 4 * FETCH_BYTES,
        topics: vec![FetchTopic { topic: TOPIC.to_owned(), topic_id: read.topic_id, partitions, ..Default::default() }],
        ..Default::default()
    }
}

/// The records that it has missed were pruned, or lost in an unclean election, so what it knows may be out of date.
async fn start_over(journal: &Journal, index: i32) -> Result<(), ErrorCode> {
    let position = journal.start_of(index).await?;
    let mut read = journal.read.lock();
    read.catalog.forget_shard(index);
    read.shards[index as usize] = Shard { position, is_loaded: false };
    Ok(())
}

fn take(read: &mut Read, data: PartitionData) -> Result<(), BatchError> {
    let index = data.partition_index;
    let shard = &mut read.shards[index as usize];
    let records = data.records.and_then(|records| records.into_bytes().ok()).unwrap_or_default();
    let mut scratch = Scratch::default();
    for batch in batches(&records) {
        let batch = batch?;
        batch.verify()?;
        for record in batch.records(&mut scratch)? {
            let record = record?;
            if let Some(value) = record.value.filter(|_| record.offset >= shard.position && !batch.is_control()) {
                apply(&mut read.catalog, value, index, record.offset);
            }
        }
        shard.position = shard.position.max(batch.next_offset());
    }
    shard.is_loaded |= shard.position >= data.high_watermark;
    Ok(())
}

/// A stray record must not stop all tiering for good. If it stood for a copy, that copy's offsets show as a hole.
fn apply(catalog: &mut Catalog, value: &[u8], shard: i32, offset: Offset) {
    match Event::decode(value.to_vec().into()) {
        Ok(Some(event)) => catalog.apply(event, shard, offset),
        Ok(None) => {}
        Err(cause) => tracing::warn!("Passing over the record at offset {offset} of {TOPIC}-{shard}: {cause}"),
    }
}
