//! InitProducerId: an id and an epoch for an idempotent or a transactional producer.

use kraftd_coordinator::transaction::error_at_version;
use kraftd_protocol::{InitProducerIdRequest, InitProducerIdResponse};
use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, ProducerId};

use crate::call::Call;
use crate::coordinators::Transactions;

/// The first version that knows `PRODUCER_FENCED`.
const FENCED_VERSION: i16 = 4;

pub(super) async fn init_producer_id(
    transactions: &Transactions,
    call: &Call,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let answer = init(transactions, &request).await;
    let producer = answer.unwrap_or(Producer::NONE);
    InitProducerIdResponse {
        error_code: error_at_version(answer.err().unwrap_or_default(), call.version() >= FENCED_VERSION),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        ..Default::default()
    }
}

async fn init(transactions: &Transactions, request: &InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let current = match (request.producer_id, request.producer_epoch) {
        (ProducerId::NONE, -1) => None,
        (ProducerId::NONE, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    transactions.init_producer_id(request.transactional_id.as_deref(), request.transaction_timeout_ms, current).await
}
