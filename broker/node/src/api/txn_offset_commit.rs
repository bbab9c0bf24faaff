//! TxnOffsetCommit: offsets as part of a producer's transaction.

use std::sync::Arc;

use bytes::Bytes;
use kraftd_coordinator::group::Commit;
use kraftd_coordinator::runtime::{Outcome, ProducerWrite, Record};
use kraftd_protocol::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use kraftd_wire::batch::{BatchBuilder, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Now, Offset};

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::coordinators::{Address, Claim, Groups, Verification, Verifier};
use crate::internal_topics::OFFSETS_TOPIC;
use crate::replicas::Replicas;
use crate::shared::Shared;

/// Clients before this version do not retry after COORDINATOR_LOAD_IN_PROGRESS.
const KNOWS_LOADING_VERSION: i16 = 2;

pub(super) async fn txn_offset_commit(
    shared: &Shared,
    signals: &BrokerSignals,
    replicas: &Replicas,
    groups: &Groups,
    verifier: &Verifier,
    call: &Call,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let transactional_id = request.transactional_id.clone();
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let settings = &shared.config.settings;
    let commit = Arc::new(Commit::transactional(request, call.version(), settings, &signals.applied.get().image));
    if !commit.has_partitions() {
        return commit.transactional_response(Ok(()));
    }
    let verification = match call.version() {
        ..4 => Verification::Legacy,
        4 => Verification::Check,
        5.. => Verification::Add,
    };
    let outcome = write(replicas, groups, verifier, commit.clone(), &transactional_id, producer, verification).await;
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
    replicas: &Replicas,
    groups: &Groups,
    verifier: &Verifier,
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
    let index = groups.partition_of(commit.group_id())?;
    let partition = replicas.get(OFFSETS_TOPIC, index).ok_or(ErrorCode::NOT_COORDINATOR)?;
    let claim = Claim { partition: &partition, producer, base_sequence: -1 };
    let verified = verifier.verify(transactional_id, &[claim], verification).await.pop();
    let check = verified.ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?.map_err(|error| error.code)?;

    let appended = groups.run(Address::Partition(index), move |shard, now| match shard.prepare_commit(&commit, now) {
        Err(refusal) => Outcome::AtOnce(Err(refusal)),
        Ok(records) if records.is_empty() => Outcome::OnceCommitted(Ok(())),
        Ok(records) => Outcome::OnceAppended(Ok(()), ProducerWrite { batch: batch_of(producer, &records, now), check }),
    });
    appended.await?
}

fn batch_of(producer: Producer, records: &[Record], now: Now) -> Bytes {
    let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, 0).transactional();
    for record in records {
        batch.push(now.unix_ms, Some(&record.key), record.value.as_deref());
    }
    batch.finish()
}
