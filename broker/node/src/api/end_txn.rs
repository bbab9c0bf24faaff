//! EndTxn, with which a producer commits or aborts, and WriteTxnMarkers, with which its coordinator follows that up.

use futures::future::join_all;
use kraftd_coordinator::transaction::{Protocol, error_at_version};
use kraftd_protocol::{EndTxnRequest, EndTxnResponse, WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kraftd_wire::batch::Producer;

use crate::call::Call;
use crate::coordinators::{MarkerWriter, Transactions};

/// The first version of EndTxn that knows `PRODUCER_FENCED`.
const FENCED_VERSION: i16 = 2;
const BUMPS_EPOCH_VERSION: i16 = 5;

pub(super) async fn end_txn(transactions: &Transactions, call: &Call, request: EndTxnRequest) -> EndTxnResponse {
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let protocol = if call.version() >= BUMPS_EPOCH_VERSION { Protocol::EpochBump } else { Protocol::Classic };
    let answer = transactions.end(&request.transactional_id, producer, request.committed, protocol).await;
    let successor = answer.unwrap_or(Producer::NONE);
    EndTxnResponse {
        error_code: error_at_version(answer.err().unwrap_or_default(), call.version() >= FENCED_VERSION),
        producer_id: successor.id,
        producer_epoch: successor.epoch,
        ..Default::default()
    }
}

pub(super) async fn write_txn_markers(
    marker_writer: &MarkerWriter,
    _: &Call,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let writes: Vec<_> = request.markers.iter().map(|marker| marker_writer.write(marker)).collect();
    WriteTxnMarkersResponse { markers: join_all(writes).await, ..Default::default() }
}
