//! The APIs of idempotent and transactional producers.

use kraftd_auth::acl::Operation::{Alter, ClusterAction, Describe, IdempotentWrite, Read, Write};
use kraftd_auth::acl::Resource::{Group, Topic, TransactionalId};
use kraftd_protocol::*;
use kraftd_wire::ErrorCode;

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

impl Guarded for InitProducerIdRequest {
    fn guard(&mut self, call: &Call) -> Ruling<InitProducerIdResponse> {
        let checked = match &self.transactional_id {
            Some(id) => call.access.check(Write, TransactionalId, id),
            None if call.access.allows_on_some_topic(Write) => Ok(()),
            None => call.access.check_cluster(IdempotentWrite),
        };
        Ruling::unless(checked, |error_code| with!(InitProducerIdResponse { error_code, producer_epoch: -1 }))
    }
}

/// Brokers send the newer versions, and clients the older, in which one refused topic fails all.
impl Guarded for AddPartitionsToTxnRequest {
    fn guard(&mut self, call: &Call) -> Ruling<AddPartitionsToTxnResponse> {
        use add_partitions_to_txn_response::{AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult};
        const BROKERS_VERSION: i16 = 4;
        let access = &call.access;
        if call.version() >= BROKERS_VERSION {
            return Ruling::unless(access.check_cluster(ClusterAction), |error_code| {
                with!(AddPartitionsToTxnResponse { error_code })
            });
        }
        let whole = access.check(Write, TransactionalId, &self.v3_and_below_transactional_id);
        let topics = &self.v3_and_below_topics;
        let checks: Vec<_> =
            topics.iter().map(|it| whole.and_then(|()| access.check(Write, Topic, &it.name))).collect();
        Ruling::unless(checks.iter().copied().fold(whole, Result::and), |_| {
            let results = topics.iter().zip(&checks).map(|(topic, checked)| {
                let partition_error_code = checked.err().unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED);
                let refused = |&partition_index| {
                    with!(AddPartitionsToTxnPartitionResult { partition_index, partition_error_code })
                };
                with!(AddPartitionsToTxnTopicResult {
                    name: topic.name.clone(),
                    results_by_partition: topic.partitions.iter().map(refused).collect()
                })
            });
            with!(AddPartitionsToTxnResponse { results_by_topic_v3_and_below: results.collect() })
        })
    }
}

impl Guarded for AddOffsetsToTxnRequest {
    fn guard(&mut self, call: &Call) -> Ruling<AddOffsetsToTxnResponse> {
        let checked = call.access.check(Write, TransactionalId, &self.transactional_id);
        let checked = checked.and_then(|()| call.access.check(Read, Group, &self.group_id));
        Ruling::unless(checked, |error_code| with!(AddOffsetsToTxnResponse { error_code }))
    }
}

impl Guarded for EndTxnRequest {
    fn guard(&mut self, call: &Call) -> Ruling<EndTxnResponse> {
        let checked = call.access.check(Write, TransactionalId, &self.transactional_id);
        Ruling::unless(checked, |error_code| with!(EndTxnResponse { error_code }))
    }
}

/// An administrator may send them too, to abort a transaction that hangs (KIP-664).
impl Guarded for WriteTxnMarkersRequest {
    fn guard(&mut self, call: &Call) -> Ruling<WriteTxnMarkersResponse> {
        use write_txn_markers_response::*;
        let checked =
            if call.access.allows_on_cluster(Alter) { Ok(()) } else { call.access.check_cluster(ClusterAction) };
        Ruling::unless(checked, |error_code| {
            let refused = |&partition_index| with!(WritableTxnMarkerPartitionResult { partition_index, error_code });
            let markers = self.markers.iter().map(|marker| {
                let topics = marker.topics.iter().map(|topic| {
                    let partitions = topic.partition_indexes.iter().map(refused).collect();
                    with!(WritableTxnMarkerTopicResult { name: topic.name.clone(), partitions })
                });
                with!(WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics.collect() })
            });
            with!(WriteTxnMarkersResponse { markers: markers.collect() })
        })
    }
}

impl Guarded for DescribeTransactionsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeTransactionsResponse> {
        use describe_transactions_response::TransactionState;
        let access = call.access.clone();
        let refusal = |transactional_id, error_code| with!(TransactionState { transactional_id, error_code });
        let refused = sift(&mut self.transactional_ids, |id| access.check(Describe, TransactionalId, id), refusal);
        Ruling::amend(move |response: &mut DescribeTransactionsResponse| {
            for state in &mut response.transaction_states {
                state.topics.retain(|it| access.allows(Describe, Topic, &it.topic));
            }
            response.transaction_states.extend(refused);
        })
    }
}

impl Guarded for ListTransactionsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ListTransactionsResponse> {
        let access = call.access.clone();
        Ruling::amend(move |response: &mut ListTransactionsResponse| {
            response.transaction_states.retain(|it| access.allows(Describe, TransactionalId, &it.transactional_id));
        })
    }
}
