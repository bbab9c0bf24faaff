//! Transactions on a broker: the coordinator's requests, the markers that end a transaction, and the check that a
//! partition makes with the coordinator before a transaction's first write.

mod markers;
mod partitions;
mod verify;

use std::sync::Arc;

use kraftd_config::broker as key;
use kraftd_coordinator::transaction::{ListFilter, Markers, Protocol, Settings, TransactionShard, error_at_version};
use kraftd_protocol::describe_transactions_response::TransactionState;
use kraftd_protocol::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, EndTxnRequest, EndTxnResponse, InitProducerIdRequest,
    InitProducerIdResponse, ListTransactionsRequest, ListTransactionsResponse,
};
use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, Now, ProducerId, millis};

pub(crate) use markers::write_txn_markers;
pub(crate) use partitions::{add_offsets_to_txn, add_partitions_to_txn};
pub(crate) use verify::{Claim, Verification, verify};

use crate::broker::Broker;
use crate::call::Call;
use crate::coordination::{Coordinator, Shards, Term};
use crate::host::Lane;
use crate::peer::Dialer;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

/// The first version of EndTxn, AddPartitionsToTxn and AddOffsetsToTxn that knows `PRODUCER_FENCED`.
const FENCED_VERSION: i16 = 2;
const INIT_FENCED_VERSION: i16 = 4;
const END_BUMPS_EPOCH_VERSION: i16 = 5;

/// A broker's transaction coordinator.
pub struct Transactions {
    shards: Shards<Self>,
    /// Apart from each other, since a check that waits for markers must not keep them from being sent.
    to_leaders: ToBrokers,
    to_coordinators: ToBrokers,
}

impl Transactions {
    pub(crate) fn new(shared: &Arc<Shared>, dialer: &Dialer) -> Self {
        Self {
            shards: Shards::new(shared),
            to_leaders: ToBrokers::new(dialer, "markers"),
            to_coordinators: ToBrokers::new(dialer, "verification"),
        }
    }

    /// Runs `operation` on the shard of a transactional id, which it is given, and answers once that id's records are
    /// committed.
    async fn run<T: Send + 'static>(
        &self,
        id: &str,
        operation: impl FnOnce(&mut TransactionShard, &str, Now) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let key = id.to_owned();
        self.shards
            .run_judged(id, move |shard, now| shard.serve(&key, now, |shard| operation(shard, &key, now)))
            .await?
    }

    /// Looks at what is committed of a transactional id, which `look` is given.
    async fn read<T: Send + 'static>(
        &self,
        id: &str,
        look: impl Fn(&TransactionShard, &str) -> T + Send + Sync + 'static,
    ) -> Result<T, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let asked = Arc::new((id.to_owned(), look));
        let first = asked.clone();
        let at_once = self.shards.run_judged(id, move |shard, _| {
            let (id, look) = &*first;
            (shard.is_committed(id).then(|| look(shard, id)), None)
        });
        match at_once.await? {
            Some(seen) => Ok(seen),
            None => self.shards.read(id, move |shard, _| asked.1(shard, &asked.0), None).await,
        }
    }
}

impl Coordinator for Transactions {
    type Shard = TransactionShard;
    const TOPIC: &str = "__transaction_state";
    const EFFECTS_ARE_ANSWERS: bool = false;

    fn shards(broker: &Broker) -> &Shards<Self> {
        &broker.transactions.shards
    }

    fn new_shard(broker: &Arc<Broker>) -> TransactionShard {
        let config = &broker.shared.config.settings;
        let settings = Settings {
            max_timeout_ms: config.get(key::TRANSACTION_MAX_TIMEOUT_MS),
            id_expiration_ms: config.get(key::TRANSACTIONAL_ID_EXPIRATION_MS).into(),
            abort_interval: millis(config.get(key::TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS)),
            expiration_interval: millis(config.get(key::TRANSACTION_REMOVE_EXPIRED_TRANSACTION_CLEANUP_INTERVAL_MS)),
        };
        let producer_ids = broker.producer_ids.clone();
        TransactionShard::new(settings, Box::new(move || producer_ids.take()))
    }

    fn release(broker: &Arc<Broker>, term: Term, markers: Markers) {
        broker.shared.spawn(Lane::Data, markers::send(broker.clone(), markers, term.leader_epoch));
    }
}

/// The fields of a response that gives a producer or an error.
fn producer_or_error(answer: Result<Producer, ErrorCode>, knows_producer_fenced: bool) -> (ErrorCode, ProducerId, i16) {
    let Producer { id, epoch } = answer.unwrap_or(Producer::NONE);
    (error_at_version(answer.err().unwrap_or_default(), knows_producer_fenced), id, epoch)
}

pub(crate) async fn init_producer_id(
    broker: &Arc<Broker>,
    call: &Call,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let answer = init(broker, request).await;
    let (error_code, producer_id, producer_epoch) = producer_or_error(answer, call.version() >= INIT_FENCED_VERSION);
    InitProducerIdResponse { error_code, producer_id, producer_epoch, ..Default::default() }
}

async fn init(broker: &Broker, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let current = match (request.producer_id, request.producer_epoch) {
        (ProducerId::NONE, -1) => None,
        (ProducerId::NONE, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    broker.producer_ids.stock_up(&broker.shared).await;
    let Some(id) = &request.transactional_id else {
        return Ok(Producer {
            id: broker.producer_ids.take().ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?,
            epoch: 0,
        });
    };
    let timeout_ms = request.transaction_timeout_ms;
    broker.transactions.run(id, move |shard, id, now| shard.init_producer_id(id, timeout_ms, current, now)).await
}

pub(crate) async fn end_txn(broker: &Arc<Broker>, call: &Call, request: EndTxnRequest) -> EndTxnResponse {
    let (id, producer) =
        (&request.transactional_id, Producer { id: request.producer_id, epoch: request.producer_epoch });
    let protocol = if call.version() >= END_BUMPS_EPOCH_VERSION { Protocol::EpochBump } else { Protocol::Classic };
    let commit = request.committed;
    let answer =
        broker.transactions.run(id, move |shard, id, now| shard.end(id, producer, commit, protocol, now)).await;
    let (error_code, producer_id, producer_epoch) = producer_or_error(answer, call.version() >= FENCED_VERSION);
    EndTxnResponse { error_code, producer_id, producer_epoch, ..Default::default() }
}

pub(crate) async fn describe_transactions(
    broker: &Arc<Broker>,
    _: &Call,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for transactional_id in request.transactional_ids {
        let described = broker.transactions.read(&transactional_id, TransactionShard::describe).await.flatten();
        let refusal = |error_code| TransactionState { error_code, transactional_id, ..Default::default() };
        response.transaction_states.push(described.unwrap_or_else(refusal));
    }
    response
}

pub(crate) async fn list_transactions(
    broker: &Arc<Broker>,
    _: &Call,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    list(broker, &request)
        .await
        .unwrap_or_else(|error_code| ListTransactionsResponse { error_code, ..Default::default() })
}

async fn list(broker: &Broker, request: &ListTransactionsRequest) -> Result<ListTransactionsResponse, ErrorCode> {
    let filter = Arc::new(ListFilter::new(request)?);
    let unknown_state_filters = filter.unknown_states().to_vec();
    let listed = broker.transactions.shards.read_all(move |shard, now| shard.list(&filter, now), None).await?;
    Ok(ListTransactionsResponse { unknown_state_filters, transaction_states: listed.concat(), ..Default::default() })
}
