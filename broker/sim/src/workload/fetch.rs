//! One Fetch of a consumer, and which of the batches in its answer the consumer hands on.

use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::{AbortedTransaction, PartitionData};
use kraftd_wire::batch::{Batch, BatchError};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::client::{Client, Leader};

/// An answer to a Fetch.
pub struct Fetched {
    pub data: PartitionData,
    /// The broker sends its files unread, so a batch may then fail its checksum. It may never be wrong and pass.
    pub may_be_damaged: bool,
}

/// Asks `from`, which need not lead in that epoch.
pub async fn fetch(
    client: &mut Client,
    from: Leader,
    partition: &TopicPartition,
    fetch_offset: Offset,
    read_committed: bool,
) -> Option<Fetched> {
    let partitions = vec![FetchPartition {
        partition: partition.partition,
        current_leader_epoch: from.epoch,
        fetch_offset,
        partition_max_bytes: client.pick(&[1, 700, 1 << 20, 1 << 20]),
        ..Default::default()
    }];
    let topics = vec![FetchTopic { topic: partition.topic.to_string(), partitions, ..Default::default() }];
    let isolation_level = read_committed.into();
    let request = FetchRequest { isolation_level, max_wait_ms: 1000, min_bytes: 1, topics, ..Default::default() };
    let wounds = client.cluster.logs.lock().wounds();
    let was_rotten = is_rotten(client, from.node);
    let data = client.call(from.node, &request, 12).await?.responses.pop()?.partitions.pop()?;
    Some(Fetched { data, may_be_damaged: was_rotten || wounds != client.cluster.logs.lock().wounds() })
}

fn is_rotten(client: &Client, node: NodeId) -> bool {
    let cluster = &client.cluster;
    // A leader that is cut off may not know that its replica has been reassigned.
    let its_image = cluster.machines[&node].node().map(|node| node.shared().metadata.get().image.clone());
    let images = [Some(cluster.quorum.lock().image()), its_image];
    images.iter().flatten().any(|image| cluster.logs.lock().is_rotten(node, image))
}

/// The aborted transactions that an answer names, as far as their markers are still to come.
pub struct Aborted(pub Vec<AbortedTransaction>);

impl Aborted {
    /// Takes the answer's batches in order, and says whether `read_committed` shows the records of this one.
    pub fn lets_through(&mut self, batch: Batch<'_>) -> Result<bool, BatchError> {
        let holds_batch = |open: &AbortedTransaction| {
            open.producer_id == batch.producer().id && open.first_offset <= batch.last_offset()
        };
        if batch.marker()?.is_some_and(|marker| !marker.commit) {
            self.0.retain(|open| !holds_batch(open));
        }
        Ok(!batch.is_control() && !self.0.iter().any(holds_batch))
    }
}
