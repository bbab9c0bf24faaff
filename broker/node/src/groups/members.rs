//! The requests with which members join a group, stay in it and leave it.

use std::future::pending;
use std::sync::Arc;

use futures::channel::oneshot;
use kraftd_auth::acl::{Operation, Resource};
use kraftd_coordinator::group::{Caller, GroupShard, Waiter, validate_heartbeat};
use kraftd_protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kraftd_wire::{ApiError, ErrorCode, Now};

use crate::broker::Broker;
use crate::call::Call;
use crate::race::{Winner, race};

use super::run_named;

/// From this version SyncGroup must name the group's protocol (KIP-559).
const NAMED_PROTOCOL_VERSION: i16 = 5;

fn caller(call: &Call) -> Caller {
    let client_host = format!("/{}", call.client.address.ip().to_canonical());
    let access = call.access.clone();
    let may_describe = Box::new(move |topic: &str| access.allows(Operation::Describe, Resource::Topic, topic));
    Caller { client_id: call.client_id().to_owned(), client_host, version: call.version(), may_describe }
}

/// Runs an operation whose answer waits for other members. The group's own timeouts bound that wait.
async fn park<Response: Send + 'static>(
    broker: &Broker,
    group_id: String,
    operation: impl FnOnce(&mut GroupShard, Waiter<Response>, Now) + Send + 'static,
) -> Result<Response, ErrorCode> {
    let ((deliver, response), (take_over, mut is_timed)) = (oneshot::channel(), oneshot::channel());
    let waiter = Waiter::new(|response| _ = deliver.send(response)).on_timed(|| _ = take_over.send(()));
    let failure = async {
        let ran = run_named(broker, group_id, |shard, now| {
            operation(shard, waiter, now);
            Ok(())
        });
        match ran.await {
            Err(code) if is_timed.try_recv() != Ok(Some(())) => code,
            _ => pending().await,
        }
    };
    match race(response, failure).await {
        Winner::First(response) => response.map_err(|oneshot::Canceled| ErrorCode::NOT_COORDINATOR),
        Winner::Second(code) => Err(code),
    }
}

pub async fn join_group(broker: &Arc<Broker>, call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let (caller, member_id) = (caller(call), request.member_id.clone());
    park(broker, request.group_id.clone(), move |shard, waiter, now| shard.join(&request, &caller, waiter, now))
        .await
        .unwrap_or_else(|error_code| JoinGroupResponse {
            error_code,
            member_id,
            protocol_name: None,
            ..Default::default()
        })
}

pub async fn sync_group(broker: &Arc<Broker>, call: &Call, request: SyncGroupRequest) -> SyncGroupResponse {
    if call.version() >= NAMED_PROTOCOL_VERSION && (request.protocol_type.is_none() || request.protocol_name.is_none())
    {
        return SyncGroupResponse { error_code: ErrorCode::INCONSISTENT_GROUP_PROTOCOL, ..Default::default() };
    }
    let synced = park(broker, request.group_id.clone(), move |shard, waiter, now| shard.sync(&request, waiter, now));
    synced.await.unwrap_or_else(|code| {
        // Clients do not expect a load here. The rebalance did not survive it anyway.
        let is_loading = code == ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
        SyncGroupResponse {
            error_code: if is_loading { ErrorCode::REBALANCE_IN_PROGRESS } else { code },
            ..Default::default()
        }
    })
}

pub async fn heartbeat(broker: &Arc<Broker>, _: &Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let outcome = run_named(broker, request.group_id.clone(), move |shard, now| match shard.heartbeat(&request, now) {
        news @ (Ok(()) | Err(ErrorCode::REBALANCE_IN_PROGRESS)) => Ok(news),
        Err(refusal) => Err(refusal),
    });
    // Every session starts anew when a load ends, so the member can carry on.
    let error = outcome.await.flatten().err().filter(|code| *code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    HeartbeatResponse { error_code: error.unwrap_or_default(), ..Default::default() }
}

pub async fn leave_group(broker: &Arc<Broker>, call: &Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let version = call.version();
    run_named(broker, request.group_id.clone(), move |shard, now| Ok(shard.leave(&request, version, now)))
        .await
        .unwrap_or_else(|error_code| LeaveGroupResponse { error_code, ..Default::default() })
}

pub async fn consumer_group_heartbeat(
    broker: &Arc<Broker>,
    call: &Call,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let caller = caller(call);
    let outcome = async {
        validate_heartbeat(
            &request,
            call.version(),
            &broker.shared.config.settings,
            &broker.signals.applied.get().image,
        )?;
        let group_id = request.group_id.clone();
        broker.groups.try_run(&group_id, move |shard, now| shard.consumer_heartbeat(&request, &caller, now)).await
    };
    outcome.await.unwrap_or_else(|error: ApiError| ConsumerGroupHeartbeatResponse {
        error_code: error.code,
        error_message: error.message,
        ..Default::default()
    })
}
