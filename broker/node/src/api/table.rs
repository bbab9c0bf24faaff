//! The one table of APIs: on which listener each is served, by what, behind which guard, and whether it is forwarded.
//!
//! What a node advertises is read from it, so it cannot promise what it does not serve. Each API is served at all of
//! Kafka's versions.

use std::sync::Arc;

use kraftd_protocol::{self as protocol, ApiKey, EnvelopeRequest, EnvelopeResponse, Message, Request, RequestHeader};
use kraftd_wire::Reader;

use super::delegation_tokens as tokens;
use super::guards::{Guarded, Ruling};
use super::roles::{ControllerRole, Handler};
use super::{
    acls, add_to_txn, alter_configs, alter_replica_log_dirs, alter_user_scram_credentials, controller, delete_records,
    describe_client_quotas, describe_cluster, describe_configs, describe_log_dirs, describe_producers,
    describe_topic_partitions, describe_user_scram_credentials, end_txn, envelope, fetch, find_coordinator,
    group_admin, group_members, init_producer_id, list_config_resources, list_offsets, metadata, offset_commit,
    offset_fetch, offset_for_leader_epoch, produce, quorum, share_fetch, share_groups, share_offsets, share_state,
    streams_groups, transaction_admin, txn_offset_commit,
};
use crate::broker::Broker;
use crate::call::{Call, Reply};
use crate::forwarder::Forwarder;

/// The most topics, partitions and other entries of lists in one request. It bounds the work and the answer.
const MAX_ENTRIES: usize = 500_000;

pub(super) struct Api {
    pub key: ApiKey,
    pub broker: Option<Handler<Arc<Broker>>>,
    pub controller: Option<Handler<ControllerRole>>,
    /// Whether a broker passes it to the active controller in an Envelope.
    pub forwarded: bool,
}

/// The part of a role that the table names: a field of it or of its coordinators, or all of it.
macro_rules! part {
    ($role:ident, role) => {
        $role
    };
    ($role:ident, groups) => {
        &$role.coordinators.groups
    };
    ($role:ident, transactions) => {
        &$role.coordinators.transactions
    };
    ($role:ident, marker_writer) => {
        &$role.coordinators.marker_writer
    };
    ($role:ident, verifier) => {
        &$role.coordinators.verifier
    };
    ($role:ident, share_groups) => {
        &$role.coordinators.share_groups
    };
    ($role:ident, share_states) => {
        &$role.coordinators.share_states
    };
    ($role:ident, $field:ident) => {
        &$role.$field
    };
}

macro_rules! handler {
    ($request:ident, |$role:ident, $call:ident, $decoded:ident| $reply:expr) => {
        Some(|$role, $call, body| {
            Box::pin(async move {
                match protocol::$request::read_at(&mut Reader::new(body).with_max_entries(MAX_ENTRIES), $call.version())
                {
                    Ok($decoded) => $reply,
                    Err(error) => malformed($call, &error),
                }
            })
        })
    };
    ($request:ident, raw $($path:ident)::+ ($($part:ident),+)) => {
        handler!($request, |role, call, request| $($path)::+($(part!(role, $part),)+ call, request).await)
    };
    ($request:ident, guarded $($path:ident)::+ ($($part:ident),+)) => {
        handler!($request, |role, call, request| {
            guarded(call, request, |request| $($path)::+($(part!(role, $part),)+ call, request)).await
        })
    };
    ($request:ident, forwarded $($path:ident)::+ ($($part:ident),+)) => {
        handler!($request, |role, call, request| {
            let response = $($path)::+($(part!(role, $part),)+ call, request).await;
            Reply::Now(call.respond::<protocol::$request>(response))
        })
    };
}

async fn guarded<R: Guarded, F: Future<Output = R::Response>>(
    call: &Call,
    mut request: R,
    handle: impl FnOnce(R) -> F,
) -> Reply {
    let amend = match if call.access.is_unlimited() { Ruling::Pass } else { request.guard(call) } {
        Ruling::Refuse(response) => return Reply::Now(call.respond::<R>(response)),
        Ruling::Amend(amend) => Some(amend),
        Ruling::Pass => None,
    };
    let mut response = handle(request).await;
    if let Some(amend) = amend {
        amend(&mut response);
    }
    Reply::Now(call.respond::<R>(response))
}

/// A line is a request and its handlers. Those of a `broker` and a `controller` run behind the request's [`Guarded`]
/// rule. A `forwarded` one leaves that to the controller. A `raw` one is a broker's that checks access and charges
/// quotas for itself, and gives the whole [`Reply`].
///
/// A handler is given the parts in its parentheses, by reference, and then the call and the request:
/// `list(shared, replicas)` calls `list(&broker.shared, &broker.replicas, call, request)`.
macro_rules! apis {
    (@first) => { None };
    (@first $first:expr, $($rest:expr,)*) => { $first };
    (@forwarded) => { false };
    (@forwarded $parts:tt) => { true };
    ($($request:ident
        $(, raw $($raw:ident)::+ ($($raw_part:ident),+))?
        $(, broker $($broker:ident)::+ ($($broker_part:ident),+))?
        $(, forwarded $($forward:ident)::+ ($($forward_part:ident),+))?
        $(, controller $($controller:ident)::+ ($($controller_part:ident),+))?;
    )*) => {
        pub(super) static APIS: &[Api] = &[$(Api {
            key: <protocol::$request as Request>::KEY,
            broker: apis!(@first
                $(handler!($request, raw $($raw)::+ ($($raw_part),+)),)?
                $(handler!($request, guarded $($broker)::+ ($($broker_part),+)),)?
                $(handler!($request, forwarded $($forward)::+ ($($forward_part),+)),)?
            ),
            controller: apis!(@first $(handler!($request, guarded $($controller)::+ ($($controller_part),+)),)?),
            forwarded: apis!(@forwarded $(($($forward_part),+))?),
        }),*];
    };
}

apis! {
    ProduceRequest, raw produce::produce(verifier, policies, replicas);
    FetchRequest, raw fetch::fetch(policies, signals, replicas, tiering), controller quorum::serve(control);
    ListOffsetsRequest, broker list_offsets::list_offsets(replicas, tiering);
    DeleteRecordsRequest, broker delete_records::delete_records(replicas);
    OffsetForLeaderEpochRequest, broker offset_for_leader_epoch::offset_for_leader_epoch(replicas);
    DescribeProducersRequest, broker describe_producers::describe_producers(replicas);

    AlterReplicaLogDirsRequest, broker alter_replica_log_dirs::alter_replica_log_dirs(shared, log_dirs, replicas);
    DescribeLogDirsRequest, broker describe_log_dirs::describe_log_dirs(shared, log_dirs, replicas);
    MetadataRequest, broker metadata::metadata(shared, signals, topic_creator);
    DescribeTopicPartitionsRequest, broker describe_topic_partitions::describe_topic_partitions(shared, signals);
    DescribeClusterRequest, broker describe_cluster::on_broker(shared, signals),
        controller describe_cluster::on_controller(shared);
    DescribeConfigsRequest, broker describe_configs::on_broker(shared, signals),
        controller describe_configs::on_controller(shared);
    ListConfigResourcesRequest, broker list_config_resources::list_config_resources(signals);

    FindCoordinatorRequest, broker find_coordinator::find_coordinator(signals, topic_creator);
    JoinGroupRequest, broker group_members::join_group(groups);
    SyncGroupRequest, broker group_members::sync_group(groups);
    HeartbeatRequest, broker group_members::heartbeat(groups);
    LeaveGroupRequest, broker group_members::leave_group(groups);
    ConsumerGroupHeartbeatRequest, broker group_members::consumer_group_heartbeat(shared, signals, groups);
    OffsetCommitRequest, broker offset_commit::offset_commit(shared, signals, groups);
    TxnOffsetCommitRequest, broker txn_offset_commit::txn_offset_commit(shared, signals, replicas, groups, verifier);
    OffsetFetchRequest, broker offset_fetch::offset_fetch(groups);
    OffsetDeleteRequest, broker offset_commit::offset_delete(groups);
    ListGroupsRequest, broker group_admin::list_groups(groups);
    DescribeGroupsRequest, broker group_admin::describe_groups(groups);
    ConsumerGroupDescribeRequest, broker group_admin::consumer_group_describe(shared, signals, groups);
    DeleteGroupsRequest, broker group_admin::delete_groups(share_groups);
    StreamsGroupHeartbeatRequest, broker streams_groups::heartbeat(shared, signals, groups, topic_creator);
    StreamsGroupDescribeRequest, broker streams_groups::describe(shared, signals, groups);
    InitProducerIdRequest, broker init_producer_id::init_producer_id(transactions);
    AddPartitionsToTxnRequest, broker add_to_txn::add_partitions_to_txn(transactions);
    AddOffsetsToTxnRequest, broker add_to_txn::add_offsets_to_txn(transactions);
    EndTxnRequest, broker end_txn::end_txn(transactions);
    WriteTxnMarkersRequest, broker end_txn::write_txn_markers(marker_writer);
    DescribeTransactionsRequest, broker transaction_admin::describe_transactions(transactions);
    ListTransactionsRequest, broker transaction_admin::list_transactions(transactions);

    ShareGroupHeartbeatRequest, broker share_groups::heartbeat(share_groups);
    ShareGroupDescribeRequest, broker share_groups::describe(shared, groups);
    ShareFetchRequest, raw share_fetch::share_fetch(policies, signals, share_leader);
    ShareAcknowledgeRequest, raw share_fetch::share_acknowledge(share_leader);
    DescribeShareGroupOffsetsRequest, broker share_offsets::describe(share_groups);
    AlterShareGroupOffsetsRequest, broker share_offsets::alter(share_groups);
    DeleteShareGroupOffsetsRequest, broker share_offsets::delete(share_groups);
    InitializeShareGroupStateRequest, broker share_state::serve(share_states);
    ReadShareGroupStateRequest, broker share_state::serve(share_states);
    WriteShareGroupStateRequest, broker share_state::serve(share_states);
    DeleteShareGroupStateRequest, broker share_state::serve(share_states);
    ReadShareGroupStateSummaryRequest, broker share_state::serve(share_states);

    DescribeAclsRequest, broker acls::describe(shared, policies), controller acls::describe(shared, policies);
    CreateAclsRequest, forwarded Forwarder::forward(forwarder), controller acls::change(policies, control);
    DeleteAclsRequest, forwarded Forwarder::forward(forwarder), controller acls::change(policies, control);
    DescribeUserScramCredentialsRequest,
        broker describe_user_scram_credentials::describe_user_scram_credentials(shared),
        controller describe_user_scram_credentials::describe_user_scram_credentials(shared);
    AlterUserScramCredentialsRequest, forwarded Forwarder::forward(forwarder),
        controller alter_user_scram_credentials::alter_user_scram_credentials(shared, realms, control);
    CreateDelegationTokenRequest, forwarded tokens::forward_creation(shared, forwarder),
        controller tokens::create(shared, control);
    RenewDelegationTokenRequest, forwarded tokens::forward(shared, forwarder), controller tokens::change(shared, control);
    ExpireDelegationTokenRequest, forwarded tokens::forward(shared, forwarder), controller tokens::change(shared, control);
    DescribeDelegationTokenRequest, broker tokens::describe(shared), controller tokens::describe(shared);
    DescribeClientQuotasRequest, broker describe_client_quotas::describe_client_quotas(shared);
    AlterClientQuotasRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    VoteRequest, controller quorum::serve(control);
    BeginQuorumEpochRequest, controller quorum::serve(control);
    EndQuorumEpochRequest, controller quorum::serve(control);
    FetchSnapshotRequest, controller quorum::fetch_snapshot(control);
    DescribeQuorumRequest, forwarded Forwarder::forward(forwarder), controller quorum::serve(control);
    AddRaftVoterRequest, forwarded Forwarder::forward(forwarder), controller quorum::serve(control);
    RemoveRaftVoterRequest, forwarded Forwarder::forward(forwarder), controller quorum::serve(control);
    UpdateRaftVoterRequest, controller quorum::serve(control);
    EnvelopeRequest, controller open_envelope(role);
    BrokerRegistrationRequest, controller controller::decide(control);
    BrokerHeartbeatRequest, controller controller::decide(control);
    ControllerRegistrationRequest, controller controller::decide(control);
    AlterPartitionRequest, controller controller::decide(control);
    AllocateProducerIdsRequest, controller controller::decide(control);
    AssignReplicasToDirsRequest, controller controller::decide(control);
    CreateTopicsRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    DeleteTopicsRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    CreatePartitionsRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    AlterConfigsRequest, forwarded alter_configs::on_broker(shared, signals, forwarder),
        controller alter_configs::on_controller(shared, control);
    IncrementalAlterConfigsRequest, forwarded alter_configs::on_broker(shared, signals, forwarder),
        controller alter_configs::on_controller(shared, control);
    AlterPartitionReassignmentsRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    ListPartitionReassignmentsRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    ElectLeadersRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    UpdateFeaturesRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    UnregisterBrokerRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
    UnregisterControllerRequest, forwarded Forwarder::forward(forwarder), controller controller::decide(control);
}

/// The API that serves `header`, at its version.
pub(super) fn find(header: &RequestHeader) -> Option<&'static Api> {
    APIS.iter().find(|api| api.key == header.key && api.key.versions().contains(header.version))
}

pub(super) fn malformed(call: &Call, error: &kraftd_wire::DecodeError) -> Reply {
    Reply::Close(format!("its {} request at version {} cannot be read: {error}", call.header.key, call.version()))
}

/// The request inside an Envelope is looked up in this table too.
async fn open_envelope(role: &ControllerRole, call: &Call, request: EnvelopeRequest) -> EnvelopeResponse {
    envelope::envelope(role, |header| find(header).filter(|api| api.forwarded)?.controller, call, request).await
}
