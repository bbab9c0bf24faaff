//! A consumer of one partition, which checks everything that it is shown.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::ListOffsetsRequest;
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_wire::batch::{Batch, BatchError, Scratch, batches};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::Shift;
use super::client::{Client, Leader};
use super::fetch::{Aborted, Fetched, fetch};
use crate::checks::{Invariant, RecordId, Write};

const LATEST: i64 = -1;

pub struct Consumer {
    client: Client,
    partition: TopicPartition,
    read_committed: bool,
    /// Where it fetches, if not from the leader.
    replica: Option<NodeId>,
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
        Self {
            client,
            partition,
            read_committed,
            replica: None,
            position: Offset(0),
            end: Offset(0),
            fetched_end,
            records,
            committed,
        }
    }

    pub fn of_replica(self, replica: NodeId) -> Self {
        Self { replica: Some(replica), ..self }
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
        self.find_end().await;
        while self.position < self.end {
            self.fetch().await;
        }
        (self.records, self.committed)
    }

    pub async fn find_end(&mut self) -> Offset {
        while self.list_end().await.is_none() {}
        self.end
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
        let from = Leader { node: self.replica.unwrap_or(leader.node), ..leader };
        let fetched = fetch(&mut self.client, from, &self.partition, self.position, self.read_committed).await;
        let accepted = self.accept(fetched, |fetched| fetched.data.error_code, "Fetch").await;
        let Some(Fetched { data: answer, may_be_damaged }) = accepted else { return };
        let shown = (leader.epoch, answer.high_watermark);
        if shown < self.fetched_end {
            let detail = format!("{} shows (epoch, end) {shown:?} after {:?}", self.partition, self.fetched_end);
            self.client.violate(Invariant::HighWatermarkNeverGoesBack, detail);
        }
        (self.fetched_end, self.end) = (shown, self.end.max(answer.high_watermark));
        match self.take(answer) {
            Ok(()) => {}
            Err(_) if may_be_damaged => self.client.doubt_leader(&self.partition).await,
            Err(error) => {
                self.client.violate(Invariant::ClientsGetSaneAnswers, format!("a batch of {}: {error}", self.partition))
            }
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
        let mut aborted = Aborted(answer.aborted_transactions.unwrap_or_default());
        let bound = if self.read_committed { answer.last_stable_offset } else { answer.high_watermark };
        for batch in batches(&bytes) {
            let batch = batch?;
            batch.verify()?;
            let span = || format!("offsets {} to {} of {}", batch.base_offset(), batch.last_offset(), self.partition);
            if batch.last_offset() >= bound {
                self.client.violate(Invariant::HighWatermarkNeverGoesBack, format!("{} lie beyond {bound}", span()));
            }
            let deleted_to = self.client.cluster.history.lock().start(&self.partition);
            if batch.base_offset() > self.position.max(deleted_to) || batch.last_offset() < self.position {
                self.client.violate(Invariant::ClientsGetSaneAnswers, format!("{} came for {}", span(), self.position));
            }
            let shows = aborted.lets_through(batch)?;
            if !batch.is_control() {
                self.take_records(batch, self.read_committed && shows)?;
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
