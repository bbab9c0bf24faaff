//! A transactional id's state as a record of `__transaction_state`.

use kraftd_protocol::transaction_log_value::PartitionsSchema;
use kraftd_protocol::{StoredRecord, TransactionLogKey, TransactionLogValue};
use kraftd_wire::batch::Producer;
use kraftd_wire::{DecodeError, ProducerId, TopicPartition};
use tracing::warn;

use super::state::{Phase, Protocol, Transaction};
use crate::runtime::Record;

fn key(id: &str) -> TransactionLogKey {
    TransactionLogKey { transactional_id: id.to_owned(), ..Default::default() }
}

pub(super) fn tombstone(id: &str) -> Record {
    Record::tombstone(&key(id))
}

pub(super) fn encode(id: &str, transaction: &Transaction, feature_level: i16) -> Record {
    let topics = transaction.topics().into_iter();
    let topics = topics.map(|(topic, partition_ids)| PartitionsSchema { topic, partition_ids, ..Default::default() });
    let value = TransactionLogValue {
        producer_id: transaction.producer.id,
        producer_epoch: transaction.producer.epoch,
        previous_producer_id: transaction.previous_producer_id.unwrap_or(ProducerId::NONE),
        next_producer_id: transaction.next_producer_id.unwrap_or(ProducerId::NONE),
        transaction_timeout_ms: transaction.timeout_ms,
        transaction_status: transaction.phase.number() as i8,
        transaction_partitions: (transaction.phase != Phase::Empty).then(|| topics.collect()),
        transaction_last_update_timestamp_ms: transaction.updated_ms,
        transaction_start_timestamp_ms: transaction.started_ms,
        client_transaction_version: transaction.protocol.transaction_version().into(),
        ..Default::default()
    };
    // Version 0 has no place for what a bumped epoch needs after a load.
    let flexible = feature_level >= 1 || transaction.protocol == Protocol::EpochBump;
    Record::new(&key(id), &value, flexible.into())
}

/// The id and its state, which a tombstone lacks. `None` for a record that only a later release understands.
pub(super) fn decode(record: &Record) -> Result<Option<(String, Option<Transaction>)>, DecodeError> {
    let record_type = record.record_type()?;
    if record_type != TransactionLogKey::TYPE {
        warn!(record_type, "Skipping a transaction record of an unknown type");
        return Ok(None);
    }
    let id = record.decode_key::<TransactionLogKey>()?.transactional_id;
    match record.decode_value() {
        Ok(value) => Ok(Some((id, value.map(from_value).transpose()?))),
        Err(DecodeError::UnsupportedVersion { version, .. }) => {
            warn!(transactional_id = id, version, "Skipping a transaction record of an unknown version");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn from_value(value: TransactionLogValue) -> Result<Transaction, DecodeError> {
    let status = value.transaction_status;
    let Some(&(phase, _)) = usize::try_from(status).ok().and_then(|number| Phase::ALL.get(number)) else {
        return Err(DecodeError::UnknownType { what: "transaction state", id: status.into() });
    };
    let topics = value.transaction_partitions.into_iter().flatten();
    let partitions = topics.flat_map(|PartitionsSchema { topic, partition_ids, .. }| {
        let first = TopicPartition::new(topic, 0);
        partition_ids.into_iter().map(move |partition| TopicPartition { partition, ..first.clone() })
    });
    Ok(Transaction {
        producer: Producer { id: value.producer_id, epoch: value.producer_epoch },
        previous_producer_id: value.previous_producer_id.known(),
        next_producer_id: value.next_producer_id.known(),
        previous_epoch: None,
        timeout_ms: value.transaction_timeout_ms,
        phase,
        partitions: partitions.collect(),
        started_ms: value.transaction_start_timestamp_ms,
        updated_ms: value.transaction_last_update_timestamp_ms,
        protocol: Protocol::from_transaction_version(value.client_transaction_version),
    })
}
