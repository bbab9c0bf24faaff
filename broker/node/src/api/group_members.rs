//! The requests with which members join a group, stay in it and leave it.

use std::future::pending;

use futures::channel::oneshot;
use kraftd_auth::acl::{Operation, Resource};
use kraftd_coordinator::group::{Caller, GroupShard, Waiter, validate_heartbeat};
use kraftd_coordinator::runtime::Outcome;
use kraftd_protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kraftd_wire::{ApiError, ErrorCode, Now};

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::coordinators::{Address, Groups, named_group};
use crate::race::{Winner, race};
use crate::shared::Shared;

/// From this version SyncGroup must name the group's protocol (KIP-559).
const NAMED_PROTOCOL_VERSION: i16 = 5;

pub(super) fn caller(call: &Call) -> Caller {
    let client_host = format!("/{}", call.client.address.ip().to_canonical());
    let access = call.access.clone();
    let may_describe = Box::new(move |topic: &str| access.allows(Operation::Describe, Resource::Topic, topic));
    Caller { client_id: call.client_id().to_owned(), client_host, version: call.version(), may_describe }
}

/// Runs an operation whose answer waits for other members. The group's own timeouts bound that wait.
async fn park<Response: Send + 'static>(
    groups: &Groups,
    group_id: &str,
    operation: impl FnOnce(&mut GroupShard, Waiter<Response>, Now) + Send + 'static,
) -> Result<Response, ErrorCode> {
    let address = named_group(group_id)?;
    let (deliver, response) = oneshot::channel();
    let (take_over, mut is_timed) = oneshot::channel();
    let waiter = Waiter::new(|response| _ = deliver.send(response)).on_timed(|| _ = take_over.send(()));
    let failure = async {
        let ran = groups.run(address, |shard, now| {
            operation(shard, waiter, now);
            Outcome::OnceCommitted(())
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

pub(super) async fn join_group(groups: &Groups, call: &Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let caller = caller(call);
    let group_id = request.group_id.clone();
    let member_id = request.member_id.clone();
    let joined = park(groups, &group_id, move |shard, waiter, now| shard.join(&request, &caller, waiter, now));
    let refusal = |error_code| JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() };
    joined.await.unwrap_or_else(refusal)
}

pub(super) async fn sync_group(groups: &Groups, call: &Call, request: SyncGroupRequest) -> SyncGroupResponse {
    let refusal = |error_code| SyncGroupResponse { error_code, ..Default::default() };
    let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
    if call.version() >= NAMED_PROTOCOL_VERSION && !names_protocol {
        return refusal(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let group_id = request.group_id.clone();
    match park(groups, &group_id, move |shard, waiter, now| shard.sync(&request, waiter, now)).await {
        Ok(response) => response,
        // Clients do not expect a load here. The rebalance did not survive it anyway.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => refusal(ErrorCode::REBALANCE_IN_PROGRESS),
        Err(code) => refusal(code),
    }
}

pub(super) async fn heartbeat(groups: &Groups, _: &Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let group_id = request.group_id.clone();
    let outcome = async {
        let beat = groups.run(named_group(&group_id)?, move |shard, now| match shard.heartbeat(&request, now) {
            news @ (Ok(()) | Err(ErrorCode::REBALANCE_IN_PROGRESS)) => Outcome::OnceCommitted(news),
            refusal => Outcome::AtOnce(refusal),
        });
        beat.await?
    };
    // Every session starts anew when a load ends, so the member can carry on.
    let error = outcome.await.err().filter(|code| *code != ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    HeartbeatResponse { error_code: error.unwrap_or_default(), ..Default::default() }
}

pub(super) async fn leave_group(groups: &Groups, call: &Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let version = call.version();
    let group_id = request.group_id.clone();
    let outcome = async {
        let address = named_group(&group_id)?;
        groups.run(address, move |shard, now| Outcome::OnceCommitted(shard.leave(&request, version, now))).await
    };
    outcome.await.unwrap_or_else(|error_code| LeaveGroupResponse { error_code, ..Default::default() })
}

pub(super) async fn consumer_group_heartbeat(
    shared: &Shared,
    signals: &BrokerSignals,
    groups: &Groups,
    call: &Call,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let caller = caller(call);
    let outcome = async {
        validate_heartbeat(&request, call.version(), &shared.config.settings, &signals.applied.get().image)?;
        let group_id = request.group_id.clone();
        let beat = groups.run(Address::Key(&group_id), move |shard, now| {
            Outcome::unless_refused(shard.consumer_heartbeat(&request, &caller, now))
        });
        beat.await?
    };
    outcome.await.unwrap_or_else(|error: ApiError| ConsumerGroupHeartbeatResponse {
        error_code: error.code,
        error_message: error.message,
        ..Default::default()
    })
}
