//! TxnOffsetCommit: offsets as part of a producer's transaction.

use std::sync::Arc;

use kraftd_coordinator::group::{Commit, OFFSETS_TOPIC};
use kraftd_protocol::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use kraftd_wire::batch::{BatchBuilder, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::broker::Broker;
use crate::call::Call;
use crate::coordination::ProducerWrite;
use crate::transactions::{Claim, Verification, verify};

/// Clients before this version do not retry after COORDINATOR_LOAD_IN_PROGRESS.
const KNOWS_LOADING_VERSION: i16 = 2;

pub async fn txn_offset_commit(
    broker: &Arc<Broker>,
    call: &Call,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let transactional_id = request.transactional_id.clone();
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let settings = &broker.shared.config.settings;
    let commit =
        Arc::new(Commit::transactional(request, call.version(), settings, &broker.signals.applied.get().image));
    if !commit.has_partitions() {
        return commit.transactional_response(Ok(()));
    }
    let verification = match call.version() {
        ..4 => Verification::Legacy,
        4 => Verification::Check,
        5.. => Verification::Add,
    };
    let outcome = write(broker, commit.clone(), &transactional_id, producer, verification).await;
    commit.transactional_response(outcome.map_err(|code| match code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::NOT_COORDINATOR,
        // So the verification says that the transaction's coordinator could not be asked.
        ErrorCode::NOT_ENOUGH_REPLICAS => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if call.version() < KNOWS_LOADING_VERSION => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        code => code,
    }))
}

async fn write(
    broker: &Broker,
    commit: Arc<Commit>,
    transactional_id: &str,
    producer: Producer,
    verification: Verification,
) -> Result<(), ErrorCode> {
    if commit.group_id().is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    // With verification off, nothing else keeps these from opening a transaction that no marker could end.
    if producer.id.known().is_none() || producer.epoch < 0 {
        return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    }
    let index = broker.groups.partition_of(commit.group_id())?;
    let partition = broker.replicas.get(OFFSETS_TOPIC, index).ok_or(ErrorCode::NOT_COORDINATOR)?;
    let claim = Claim { partition: &partition, producer, base_sequence: -1 };
    let verified = verify(broker, transactional_id, &[claim], verification).await.pop();
    let check = verified.ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?.map_err(|error| error.code)?;

    let appended = broker.groups.append_on(index, move |shard, now| {
        let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, 0).transactional();
        for record in shard.prepare_commit(&commit, now)? {
            batch.push(now.unix_ms, Some(&record.key), record.value.as_deref());
        }
        Ok((!batch.is_empty()).then(|| ProducerWrite { batch: batch.finish(), check }))
    });
    appended.await
}
