//! The one table of APIs: on which listener each is served, by what, behind which guard, and whether it is forwarded. What a node
//! advertises is read from it, so it cannot promise what it does not serve. Each is served at all of Kafka's versions.

mod delete_records;
mod describe_producers;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;
mod redirect;

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_protocol::{self as protocol, ApiKey, Message, Request, RequestHeader};
use kraftd_wire::{ErrorCode, Reader};

use crate::admin;
use crate::broker::Broker;
use crate::call::{Call, Client, Reply};
use crate::control::{self, Control};
use crate::groups;
use crate::logdirs;
use crate::security::{self, Guarded, Ruling};
use crate::transactions;

/// The most topics, partitions and other entries of lists in one request. It bounds the work and the answer.
const MAX_ENTRIES: usize = 500_000;

/// Decodes a request's body, and answers it.
pub(crate) type Handler<R> = for<'a> fn(&'a R, &'a Call, Bytes) -> BoxFuture<'a, Reply>;

pub(crate) struct Api {
    pub key: ApiKey,
    pub broker: Option<Handler<Arc<Broker>>>,
    pub controller: Option<Handler<Control>>,
    /// Whether a broker passes it to the active controller in an Envelope.
    pub forwarded: bool,
}

/// The part of a role that the table names: a field of it, or all of it.
macro_rules! part {
    ($role:ident, broker) => {
        $role
    };
    ($role:ident, control) => {
        $role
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
        pub(crate) static APIS: &[Api] = &[$(Api {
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
    ProduceRequest, raw produce::produce(broker, replicas);
    FetchRequest, raw fetch::fetch(signals, replicas), controller control::serve_quorum(control);
    ListOffsetsRequest, broker list_offsets::list_offsets(replicas);
    DeleteRecordsRequest, broker delete_records::delete_records(replicas);
    OffsetForLeaderEpochRequest, broker offset_for_leader_epoch::offset_for_leader_epoch(replicas);
    DescribeProducersRequest, broker describe_producers::describe_producers(replicas);

    AlterReplicaLogDirsRequest, broker logdirs::alter_replica_log_dirs(broker);
    DescribeLogDirsRequest, broker logdirs::describe_log_dirs(broker);
    MetadataRequest, broker admin::metadata(broker);
    DescribeTopicPartitionsRequest, broker admin::describe_topic_partitions(broker);
    DescribeClusterRequest, broker admin::describe_brokers(broker), controller admin::describe_controllers(control);
    DescribeConfigsRequest, broker admin::describe_configs(broker),
        controller admin::describe_controller_configs(control);
    ListConfigResourcesRequest, broker admin::list_config_resources(broker);

    FindCoordinatorRequest, broker crate::coordination::find_coordinator(broker);
    JoinGroupRequest, broker groups::join_group(broker);
    SyncGroupRequest, broker groups::sync_group(broker);
    HeartbeatRequest, broker groups::heartbeat(broker);
    LeaveGroupRequest, broker groups::leave_group(broker);
    ConsumerGroupHeartbeatRequest, broker groups::consumer_group_heartbeat(broker);
    OffsetCommitRequest, broker groups::offset_commit(broker);
    TxnOffsetCommitRequest, broker groups::txn_offset_commit(broker);
    OffsetFetchRequest, broker groups::offset_fetch(broker);
    OffsetDeleteRequest, broker groups::offset_delete(broker);
    ListGroupsRequest, broker groups::list_groups(broker);
    DescribeGroupsRequest, broker groups::describe_groups(broker);
    ConsumerGroupDescribeRequest, broker groups::consumer_group_describe(broker);
    DeleteGroupsRequest, broker groups::delete_groups(broker);
    InitProducerIdRequest, broker transactions::init_producer_id(broker);
    AddPartitionsToTxnRequest, broker transactions::add_partitions_to_txn(broker);
    AddOffsetsToTxnRequest, broker transactions::add_offsets_to_txn(broker);
    EndTxnRequest, broker transactions::end_txn(broker);
    WriteTxnMarkersRequest, broker transactions::write_txn_markers(broker);
    DescribeTransactionsRequest, broker transactions::describe_transactions(broker);
    ListTransactionsRequest, broker transactions::list_transactions(broker);

    DescribeAclsRequest, broker security::describe_acls(shared), controller security::describe_acls(shared);
    CreateAclsRequest, forwarded admin::forward(broker), controller security::change_acls(control);
    DeleteAclsRequest, forwarded admin::forward(broker), controller security::change_acls(control);
    DescribeUserScramCredentialsRequest, broker security::describe_user_scram_credentials(shared),
        controller security::describe_user_scram_credentials(shared);
    AlterUserScramCredentialsRequest, forwarded admin::forward(broker),
        controller security::alter_user_scram_credentials(control);
    DescribeClientQuotasRequest, broker security::describe_client_quotas(broker);
    AlterClientQuotasRequest, forwarded admin::forward(broker), controller control::decide(control);
    VoteRequest, controller control::serve_quorum(control);
    BeginQuorumEpochRequest, controller control::serve_quorum(control);
    EndQuorumEpochRequest, controller control::serve_quorum(control);
    FetchSnapshotRequest, controller control::fetch_snapshot(control);
    DescribeQuorumRequest, forwarded admin::forward(broker), controller control::serve_quorum(control);
    AddRaftVoterRequest, forwarded admin::forward(broker), controller control::serve_quorum(control);
    RemoveRaftVoterRequest, forwarded admin::forward(broker), controller control::serve_quorum(control);
    UpdateRaftVoterRequest, controller control::serve_quorum(control);
    EnvelopeRequest, controller control::envelope(control);
    BrokerRegistrationRequest, controller control::decide(control);
    BrokerHeartbeatRequest, controller control::decide(control);
    ControllerRegistrationRequest, controller control::decide(control);
    AlterPartitionRequest, controller control::decide(control);
    AllocateProducerIdsRequest, controller control::decide(control);
    AssignReplicasToDirsRequest, controller control::decide(control);
    CreateTopicsRequest, forwarded admin::forward(broker), controller control::decide(control);
    DeleteTopicsRequest, forwarded admin::forward(broker), controller control::decide(control);
    CreatePartitionsRequest, forwarded admin::forward(broker), controller control::decide(control);
    AlterConfigsRequest, forwarded admin::alter_configs(broker), controller admin::alter_controller_configs(control);
    IncrementalAlterConfigsRequest, forwarded admin::alter_configs(broker),
        controller admin::alter_controller_configs(control);
    AlterPartitionReassignmentsRequest, forwarded admin::forward(broker), controller control::decide(control);
    ListPartitionReassignmentsRequest, forwarded admin::forward(broker), controller control::decide(control);
    ElectLeadersRequest, forwarded admin::forward(broker), controller control::decide(control);
    UpdateFeaturesRequest, forwarded admin::forward(broker), controller control::decide(control);
    UnregisterBrokerRequest, forwarded admin::forward(broker), controller control::decide(control);
    UnregisterControllerRequest, forwarded admin::forward(broker), controller control::decide(control);
}

/// The API that serves `header`, at its version.
pub(crate) fn find(header: &RequestHeader) -> Option<&'static Api> {
    APIS.iter().find(|api| api.key == header.key && api.key.versions().contains(header.version))
}

pub(crate) fn malformed(call: &Call, error: &kraftd_wire::DecodeError) -> Reply {
    Reply::Close(format!("its {} request at version {} cannot be read: {error}", call.header.key, call.version()))
}

/// Answers the request inside an Envelope, as if `client` had sent it to the controller.
pub(crate) async fn dispatch_enveloped(
    control: &Control,
    client: Arc<Client>,
    frame: Bytes,
) -> Result<Bytes, ErrorCode> {
    let (header, body) = RequestHeader::decode(frame.clone()).map_err(|_| ErrorCode::INVALID_REQUEST)?;
    if !header.key.versions().contains(header.version) {
        return Err(ErrorCode::UNSUPPORTED_VERSION);
    }
    let handler = find(&header).filter(|api| api.forwarded).and_then(|api| api.controller);
    let is_informed = control.shared.is_informed();
    let call = Call { forwarded: true, ..Call::new(&control.shared, client, header, frame) };
    // This node cannot tell the client's rights yet, and the broker will find one that can.
    if !is_informed && !call.access.is_unlimited() {
        return Err(ErrorCode::NOT_CONTROLLER);
    }
    match handler.ok_or(ErrorCode::INVALID_REQUEST)?(control, &call, body).await {
        Reply::Now(response) => response.frame.into_bytes().map_err(|_| ErrorCode::UNKNOWN_SERVER_ERROR),
        _ => Err(ErrorCode::INVALID_REQUEST),
    }
}
