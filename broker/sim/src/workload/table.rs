//! The clients of the compacted topic: one that writes and deletes keys, and one that rebuilds the table from a replica.

use std::time::Duration;

use bytes::Bytes;
use kraftd_wire::batch::{BatchBuilder, BatchError, Producer, Scratch, batches};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::client::{Client, Leader};
use super::fetch::{Aborted, Fetched, fetch};
use super::{Shift, admin, producer};
use crate::checks::{Checked, Entry, EntryId, Event, Invariant, Key, Reading, TransactionId};
use crate::plan::TABLE;

pub fn partition() -> TopicPartition {
    TopicPartition::new(TABLE, 0)
}

/// A few writes. The keys grow in number, so that many are left alone for good, and a wrong value is not overwritten.
pub fn draw(client: &mut Client, transaction: Option<TransactionId>) -> Vec<Entry> {
    let keys: Key = 4 + client.cluster.history.lock().table.writes() / 3;
    let entry =
        |client: &mut Client| Entry { key: client.rng.u32(..keys), deletes: client.rng.u8(..3) == 0, transaction };
    (0..client.rng.u8(1..=3)).map(|_| entry(client)).collect()
}

/// Enters the writes in the model, and fills a batch with them.
pub fn fill(client: &Client, mut batch: BatchBuilder, entries: &[Entry]) -> (Bytes, Vec<EntryId>) {
    let ids = Vec::from_iter(entries.iter().map(|entry| client.cluster.history.lock().table.add(*entry)));
    for (entry, id) in entries.iter().zip(&ids) {
        let value = (!entry.deletes).then_some(&b"value"[..]);
        let headers = [("id", Some(&id.0.to_be_bytes()[..]))];
        batch.push_with_headers(client.unix_ms(), Some(&entry.key.to_be_bytes()), value, &headers);
    }
    (batch.finish(), ids)
}

pub fn acknowledge(client: &Client, base: Offset, ids: &[EntryId]) {
    let mut history = client.cluster.history.lock();
    (0..).zip(ids).for_each(|(delta, id)| history.table.acknowledge(*id, base + delta));
}

/// An idempotent producer with one batch in flight.
pub struct Writer {
    pub client: Client,
    producer: Producer,
    sequence: i32,
}

impl Writer {
    pub async fn new(mut client: Client) -> Self {
        let producer = producer::init(&mut client).await;
        Self { client, producer, sequence: 0 }
    }

    pub async fn write(&mut self, entries: &[Entry]) {
        let batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(self.producer, self.sequence);
        self.sequence += entries.len() as i32;
        let (batch, ids) = fill(&self.client, batch, entries);
        let request = producer::request(&partition(), batch);
        loop {
            match producer::send(&mut self.client, &partition(), &request, 12).await {
                Ok(base) => return acknowledge(&self.client, base, &ids),
                Err(error) => self.client.tolerate(error, "Produce"),
            }
        }
    }
}

pub async fn write(client: Client, shift: Shift) {
    let mut writer = Writer::new(client).await;
    while shift.goes_on(&mut writer.client, 700).await {
        let entries = draw(&mut writer.client, None);
        writer.write(&entries).await;
    }
}

/// Leaves the gaps of compaction in a topic that no longer explains them.
pub async fn end_compaction(mut client: Client, after: Duration, _shift: Shift) {
    client.cluster.executor.sleep(after).await;
    admin::configure(&mut client, TABLE, "cleanup.policy", "delete").await;
    client.cluster.findings.reach(Event::CompactionEnded);
}

/// Reads the table again and again from replicas in sync, to any of which a consumer may be sent.
pub async fn read(mut client: Client, shift: Shift) {
    while shift.goes_on(&mut client, 6000).await {
        let replica = client.any_broker();
        let read_committed = client.rng.u8(..4) != 0;
        check_replica(&mut client, replica, read_committed, Offset(0)).await;
    }
}

/// Reads all of the table from each replica, at both isolation levels. No transaction may be open.
pub async fn audit(client: &mut Client, end: Offset) {
    let replicas = client.cluster.quorum.lock().replicas(&partition());
    for replica in replicas {
        for read_committed in [true, false] {
            while check_replica(client, replica, read_committed, end).await.is_none() {
                client.back_off().await;
            }
        }
    }
}

/// `None` if the replica is not in sync, or could not be read up to `least_end`.
async fn check_replica(client: &mut Client, replica: NodeId, read_committed: bool, least_end: Offset) -> Option<()> {
    let cluster = client.cluster.clone();
    let blame = |checked: Checked| {
        let whose = format!("{TABLE} on broker {replica}, with read_committed {read_committed}");
        cluster.findings.note(checked.map_err(|(broken, detail)| (broken, format!("{whose}: {detail}"))));
    };
    // Compaction can take a tombstone from under a reader that has seen the value. It cannot do the same twice.
    let mut complaint = Ok(());
    loop {
        let reading = read_replica(client, replica, read_committed).await.filter(|it| it.end >= least_end)?;
        let history = cluster.history.lock();
        blame(history.table.check_records(&reading, &history.transactions));
        let state = history.table.check_state(&reading, &history.transactions);
        if state.is_ok() && history.table.lacks_a_tombstone(&reading, &history.transactions) {
            cluster.findings.reach(Event::TombstoneRemoved);
        }
        if state.is_ok() || state == complaint {
            blame(state);
            return Some(());
        }
        complaint = state;
    }
}

async fn read_replica(client: &mut Client, replica: NodeId, read_committed: bool) -> Option<Reading> {
    let cluster = client.cluster.clone();
    let in_sync = || {
        let image = cluster.quorum.lock().image();
        let state = image.partition(TABLE, 0).filter(|state| state.isr.contains(&replica))?;
        // A process that has not registered yet is not the one that the ISR means.
        let incarnation = cluster.machines[&replica].node()?.shared().incarnation_id;
        (image.broker(replica)?.incarnation_id() == incarnation).then_some((state.leader_epoch, incarnation))
    };
    let before = in_sync()?;
    let from = Leader { node: replica, epoch: before.0 };
    let mut reading = Reading { read_committed, ..Reading::default() };
    loop {
        let Fetched { mut data, may_be_damaged } =
            fetch(client, from, &partition(), reading.end, read_committed).await?;
        if data.error_code != ErrorCode::NONE || in_sync() != Some(before) {
            return None;
        }
        let bytes = data.records.take().and_then(|records| records.into_bytes().ok()).unwrap_or_default();
        let position = reading.end;
        if let Err(error) = take(&mut reading, &bytes, Aborted(data.aborted_transactions.unwrap_or_default())) {
            if !may_be_damaged {
                client.violate(Invariant::ClientsGetSaneAnswers, format!("a batch of {TABLE}: {error}"));
            }
            return None;
        }
        let bound = if read_committed { data.last_stable_offset } else { data.high_watermark };
        if reading.end >= bound || reading.end == position {
            return Some(reading);
        }
    }
}

fn take(reading: &mut Reading, bytes: &[u8], mut aborted: Aborted) -> Result<(), BatchError> {
    for batch in batches(bytes) {
        let batch = batch?;
        batch.verify()?;
        if aborted.lets_through(batch)? {
            for record in batch.records(&mut Scratch::default())? {
                let mut record = record?;
                let id = record.headers.next().and_then(|(_, id)| id?.try_into().ok());
                let id = id.map(u32::from_be_bytes).ok_or(BatchError::Record("it lacks its header"))?;
                reading.records.push((record.offset, EntryId(id)));
            }
        }
        reading.end = batch.next_offset();
    }
    Ok(())
}
