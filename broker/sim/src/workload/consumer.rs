//! A consumer of one partition, which checks everything that it is shown.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::{AbortedTransaction, PartitionData};
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{FetchRequest, ListOffsetsRequest};
use kraftd_wire::batch::{Batch, BatchError, Scratch, batches};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::Shift;
use super::client::Client;
use crate::checks::{Invariant, RecordId, Write};

const LATEST: i64 = -1;

pub struct Consumer {
    client: Client,
    partition: TopicPartition,
    read_committed: bool,
    position: Offset,
    /// The highest end that any answer has shown.
    end: Offset,
    /// The last high watermark in a Fetch. A new leader's may lag, but ListOffsets must not show that (KIP-207).
    fetched_end: (LeaderEpoch, Offset),
    records: BTreeMap<Offset, RecordId>,
    /// Those among them that `read_committed` lets through.
    committed: BTreeSet<RecordId>,
}

impl Consumer {
    pub fn new(client: Client, partition: TopicPartition, read_committed: bool) -> Self {
        let (fetched_end, records, committed) = Default::default();
        Self { client, partition, read_committed, position: Offset(0), end: Offset(0), fetched_end, records, committed }
    }

    pub async fn follow(mut self, shift: Shift) {
        while shift.goes_on(&mut self.client, 1000).await {
            match self.client.rng.u8(..40) {
                0 => self.position = Offset(self.client.rng.i64(0..=self.position.0)),
                1..10 => drop(self.list_end().await),
                _ => self.fetch().await,
            }
        }
    }

    /// Reads from the start to the present end, which a transaction that hangs would keep it from reaching.
    pub async fn read_all(mut self) -> (BTreeMap<Offset, RecordId>, BTreeSet<RecordId>) {
        while self.list_end().await.is_none() {}
        while self.position < self.end {
            self.fetch().await;
        }
        (self.records, self.committed)
    }

    async fn list_end(&mut self) -> Option<Offset> {
        let leader = self.client.leader(&self.partition).await;
        let partitions = vec![ListOffsetsPartition {
            partition_index: self.partition.partition,
            current_leader_epoch: leader.epoch,
            timestamp: LATEST,
            ..Default::default()
        }];
        let topics =
            vec![ListOffsetsTopic { name: self.partition.topic.to_string(), partitions, ..Default::default() }];
        let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() };
        let response = self.client.call(leader.node, &request, 7).await;
        let answer = response.and_then(|mut response| response.topics.pop()?.partitions.pop());
        let end = self.accept(answer, |answer| answer.error_code, "ListOffsets").await?.offset;
        if end < self.end {
            let detail = format!("{leader:?} lists the end of {} as {end}, after {}", self.partition, self.end);
            self.client.violate(Invariant::HighWatermarkNeverGoesBack, detail);
        }
        self.end = end;
        Some(end)
    }

    async fn fetch(&mut self) {
        let leader = self.client.leader(&self.partition).await;
        let partitions = vec![FetchPartition {
            partition: self.partition.partition,
            current_leader_epoch: leader.epoch,
            fetch_offset: self.position,
            partition_max_bytes: self.client.pick(&[1, 700, 1 << 20, 1 << 20]),
            ..Default::default()
        }];
        let topics = vec![FetchTopic { topic: self.partition.topic.to_string(), partitions, ..Default::default() }];
        let isolation_level = self.read_committed.into();
        let request = FetchRequest { isolation_level, max_wait_ms: 1000, min_bytes: 1, topics, ..Default::default() };
        let cluster = self.client.cluster.clone();
        let flipped_bits = cluster.logs.lock().flipped_bits();
        // A leader that is cut off may not know that its replica has been reassigned.
        let its_image = cluster.machines[&leader.node].node().map(|node| node.shared().metadata.get().image.clone());
        let images = [Some(cluster.quorum.lock().image()), its_image];
        let was_rotten = images.iter().flatten().any(|image| cluster.logs.lock().is_rotten(leader.node, image));
        let response = self.client.call(leader.node, &request, 12).await;
        // A leader sends its files unread, and a real client would fail on the checksum.
        let response = response.filter(|_| !was_rotten && flipped_bits == cluster.logs.lock().flipped_bits());
        let answer = response.and_then(|mut response| response.responses.pop()?.partitions.pop());
        let Some(answer) = self.accept(answer, |answer| answer.error_code, "Fetch").await else { return };
        let shown = (leader.epoch, answer.high_watermark);
        if shown < self.fetched_end {
            let detail = format!("{} shows (epoch, end) {shown:?} after {:?}", self.partition, self.fetched_end);
            self.client.violate(Invariant::HighWatermarkNeverGoesBack, detail);
        }
        (self.fetched_end, self.end) = (shown, self.end.max(answer.high_watermark));
        if let Err(error) = self.take(answer) {
            self.client.violate(Invariant::ClientsGetSaneAnswers, format!("a batch of {}: {error}", self.partition));
        }
    }

    /// The answer if it is a good one. Otherwise the leader is looked up again.
    async fn accept<T>(&mut self, answer: Option<T>, error: fn(&T) -> ErrorCode, during: &str) -> Option<T> {
        let start = self.client.cluster.history.lock().start(&self.partition);
        match answer.as_ref().map(error) {
            Some(ErrorCode::NONE) => return answer,
            Some(ErrorCode::OFFSET_OUT_OF_RANGE) if self.position < start => self.position = start,
            // No broker has shown the start that it skipped to, and a deposed leader may end before that.
            Some(ErrorCode::OFFSET_OUT_OF_RANGE) if self.position > self.end => {}
            Some(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                let detail = format!("{} no longer reaches offset {}", self.partition, self.position);
                self.client.violate(Invariant::NoAcknowledgedRecordLost, detail);
            }
            Some(error) => self.client.tolerate(error, during),
            None => {}
        }
        self.client.doubt_leader(&self.partition).await;
        None
    }

    fn take(&mut self, answer: PartitionData) -> Result<(), BatchError> {
        let bytes = answer.records.and_then(|records| records.into_bytes().ok()).unwrap_or_default();
        let mut aborted = answer.aborted_transactions.unwrap_or_default();
        let bound = if self.read_committed { answer.last_stable_offset } else { answer.high_watermark };
        for batch in batches(&bytes) {
            let batch = batch?;
            batch.verify()?;
            let span = || format!("offsets {} to {} of {}", batch.base_offset(), batch.last_offset(), self.partition);
            if batch.last_offset() >= bound {
                self.client.violate(Invariant::HighWatermarkNeverGoesBack, format!("{} lie beyond {bound}", span()));
            }
            if !(batch.base_offset()..=batch.last_offset()).contains(&self.position) {
                self.client.violate(Invariant::ClientsGetSaneAnswers, format!("{} came for {}", span(), self.position));
            }
            let holds_batch = |open: &AbortedTransaction| {
                open.producer_id == batch.producer().id && open.first_offset <= batch.last_offset()
            };
            match batch.marker()? {
                Some(marker) => aborted.retain(|open| marker.commit || !holds_batch(open)),
                None => self.take_records(batch, self.read_committed && !aborted.iter().any(holds_batch))?,
            }
            self.position = batch.next_offset();
        }
        Ok(())
    }

    fn take_records(&mut self, batch: Batch<'_>, is_committed: bool) -> Result<(), BatchError> {
        let (findings, mut history) = (&self.client.cluster.findings, self.client.cluster.history.lock());
        for record in batch.records(&mut Scratch::default())? {
            let record = record?;
            let Some(id) = record.key.and_then(RecordId::from_key) else {
                let detail = format!("no producer wrote offset {} of {}", record.offset, self.partition);
                self.client.violate(Invariant::ClientsGetSaneAnswers, detail);
                continue;
            };
            findings.note(history.see(&self.partition, record.offset, id));
            self.records.insert(record.offset, id);
            if is_committed {
                findings.note(history.transactions.see(&Write::Record(id)));
                self.committed.insert(id);
            }
        }
        Ok(())
    }
}
