//! The one table of APIs: on which listener each is served, by what, behind which guard, and whether it is forwarded. What a node
//! advertises is read from it, so it cannot promise what it does not serve. Each is served at all of Kafka's versions.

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
use crate::replicas;
use crate::security::{self, Guarded, Ruling};
use crate::shared::Shared;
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

/// What a handler that serves on both kinds of listener is given.
pub(crate) trait Role: Sync {
    fn shared(&self) -> &Shared;
}

impl Role for Arc<Broker> {
    fn shared(&self) -> &Shared {
        &self.shared
    }
}

impl Role for Control {
    fn shared(&self) -> &Shared {
        Control::shared(self)
    }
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
    ($request:ident, guarded $handler:path) => {
        handler!($request, |role, call, request| guarded(call, request, |request| $handler(role, call, request)).await)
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
macro_rules! apis {
    (@first) => { None };
    (@first $first:expr, $($rest:expr,)*) => { $first };
    (@forwarded) => { false };
    (@forwarded $handler:path) => { true };
    ($($request:ident $(, raw $raw:path)? $(, broker $broker:path)? $(, forwarded $forward:path)?
        $(, controller $controller:path)?;)*) => {
        pub(crate) static APIS: &[Api] = &[$(Api {
            key: <protocol::$request as Request>::KEY,
            broker: apis!(@first
                $(handler!($request, |role, call, request| $raw(role, call, request).await),)?
                $(handler!($request, guarded $broker),)?
                $(handler!($request, |role, call, request| {
                    Reply::Now(call.respond::<protocol::$request>($forward(role, call, request).await))
                }),)?
            ),
            controller: apis!(@first $(handler!($request, guarded $controller),)?),
            forwarded: apis!(@forwarded $($forward)?),
        }),*];
    };
}

apis! {
    ProduceRequest, raw replicas::produce;
    FetchRequest, raw replicas::fetch, controller control::serve_quorum;
    ListOffsetsRequest, broker replicas::list_offsets;
    DeleteRecordsRequest, broker replicas::delete_records;
    AlterReplicaLogDirsRequest, broker logdirs::alter_replica_log_dirs;
    DescribeLogDirsRequest, broker logdirs::describe_log_dirs;
    OffsetForLeaderEpochRequest, broker replicas::offset_for_leader_epoch;
    DescribeProducersRequest, broker replicas::describe_producers;
    MetadataRequest, broker admin::metadata;
    DescribeTopicPartitionsRequest, broker admin::describe_topic_partitions;
    DescribeClusterRequest, broker admin::describe_brokers, controller admin::describe_controllers;
    DescribeConfigsRequest, broker admin::describe_configs, controller admin::describe_controller_configs;
    ListConfigResourcesRequest, broker admin::list_config_resources;
    FindCoordinatorRequest, broker crate::coordination::find_coordinator;
    JoinGroupRequest, broker groups::join_group;
    SyncGroupRequest, broker groups::sync_group;
    HeartbeatRequest, broker groups::heartbeat;
    LeaveGroupRequest, broker groups::leave_group;
    ConsumerGroupHeartbeatRequest, broker groups::consumer_group_heartbeat;
    OffsetCommitRequest, broker groups::offset_commit;
    TxnOffsetCommitRequest, broker groups::txn_offset_commit;
    OffsetFetchRequest, broker groups::offset_fetch;
    OffsetDeleteRequest, broker groups::offset_delete;
    ListGroupsRequest, broker groups::list_groups;
    DescribeGroupsRequest, broker groups::describe_groups;
    ConsumerGroupDescribeRequest, broker groups::consumer_group_describe;
    DeleteGroupsRequest, broker groups::delete_groups;
    InitProducerIdRequest, broker transactions::init_producer_id;
    AddPartitionsToTxnRequest, broker transactions::add_partitions_to_txn;
    AddOffsetsToTxnRequest, broker transactions::add_offsets_to_txn;
    EndTxnRequest, broker transactions::end_txn;
    WriteTxnMarkersRequest, broker transactions::write_txn_markers;
    DescribeTransactionsRequest, broker transactions::describe_transactions;
    ListTransactionsRequest, broker transactions::list_transactions;
    DescribeAclsRequest, broker security::describe_acls, controller security::describe_acls;
    CreateAclsRequest, forwarded admin::forward, controller security::change_acls;
    DeleteAclsRequest, forwarded admin::forward, controller security::change_acls;
    DescribeUserScramCredentialsRequest, broker security::describe_user_scram_credentials,
        controller security::describe_user_scram_credentials;
    AlterUserScramCredentialsRequest, forwarded admin::forward, controller security::alter_user_scram_credentials;
    DescribeClientQuotasRequest, broker security::describe_client_quotas;
    AlterClientQuotasRequest, forwarded admin::forward, controller control::decide;
    VoteRequest, controller control::serve_quorum;
    BeginQuorumEpochRequest, controller control::serve_quorum;
    EndQuorumEpochRequest, controller control::serve_quorum;
    FetchSnapshotRequest, controller control::fetch_snapshot;
    DescribeQuorumRequest, forwarded admin::forward, controller control::serve_quorum;
    AddRaftVoterRequest, forwarded admin::forward, controller control::serve_quorum;
    RemoveRaftVoterRequest, forwarded admin::forward, controller control::serve_quorum;
    UpdateRaftVoterRequest, controller control::serve_quorum;
    EnvelopeRequest, controller control::envelope;
    BrokerRegistrationRequest, controller control::decide;
    BrokerHeartbeatRequest, controller control::decide;
    ControllerRegistrationRequest, controller control::decide;
    AlterPartitionRequest, controller control::decide;
    AllocateProducerIdsRequest, controller control::decide;
    AssignReplicasToDirsRequest, controller control::decide;
    CreateTopicsRequest, forwarded admin::forward, controller control::decide;
    DeleteTopicsRequest, forwarded admin::forward, controller control::decide;
    CreatePartitionsRequest, forwarded admin::forward, controller control::decide;
    AlterConfigsRequest, forwarded admin::alter_configs, controller admin::alter_controller_configs;
    IncrementalAlterConfigsRequest, forwarded admin::alter_configs, controller admin::alter_controller_configs;
    AlterPartitionReassignmentsRequest, forwarded admin::forward, controller control::decide;
    ListPartitionReassignmentsRequest, forwarded admin::forward, controller control::decide;
    ElectLeadersRequest, forwarded admin::forward, controller control::decide;
    UpdateFeaturesRequest, forwarded admin::forward, controller control::decide;
    UnregisterBrokerRequest, forwarded admin::forward, controller control::decide;
    UnregisterControllerRequest, forwarded admin::forward, controller control::decide;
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
    let is_informed = control.shared().is_informed();
    let call = Call { forwarded: true, ..Call::new(control.shared(), client, header, frame) };
    // This node cannot tell the client's rights yet, and the broker will find one that can.
    if !is_informed && !call.access.is_unlimited() {
        return Err(ErrorCode::NOT_CONTROLLER);
    }
    match handler.ok_or(ErrorCode::INVALID_REQUEST)?(control, &call, body).await {
        Reply::Now(response) => response.frame.into_bytes().map_err(|_| ErrorCode::UNKNOWN_SERVER_ERROR),
        _ => Err(ErrorCode::INVALID_REQUEST),
    }
}
