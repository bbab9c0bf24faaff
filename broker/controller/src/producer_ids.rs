//! Blocks of producer ids for brokers to hand out.

use kraftd_protocol::{AllocateProducerIdsRequest, AllocateProducerIdsResponse, ProducerIdsRecord};
use kraftd_wire::{ApiError, ErrorCode};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;

const BLOCK_SIZE: i32 = 1000;

impl ControllerRequest for AllocateProducerIdsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> AllocateProducerIdsResponse {
        AllocateProducerIdsResponse { error_code: error.code, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AllocateProducerIdsResponse, ApiError> {
        let Self { broker_id, broker_epoch, .. } = *self;
        draft.broker_at(broker_id, broker_epoch)?;
        let producer_id_start = draft.image().next_producer_id();
        let exhausted = || ErrorCode::UNKNOWN_SERVER_ERROR.with("All producer ids are used up.");
        let next_producer_id = producer_id_start.checked_add(BLOCK_SIZE.into()).ok_or_else(exhausted)?;
        draft.push(ProducerIdsRecord { broker_id, broker_epoch, next_producer_id, ..Default::default() });
        Ok(AllocateProducerIdsResponse { producer_id_start, producer_id_len: BLOCK_SIZE, ..Default::default() })
    }
}
