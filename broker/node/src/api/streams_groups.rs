//! The APIs of streams groups.

use std::sync::Arc;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_controller::check_topic_name;
use kraftd_coordinator::group::{StreamsAnswer, StreamsHeartbeat, check_streams_protocol, topics_of};
use kraftd_coordinator::runtime::{Outcome, View};
use kraftd_protocol::streams_group_describe_response::DescribedGroup;
use kraftd_protocol::{
    StreamsGroupDescribeRequest, StreamsGroupDescribeResponse, StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
};
use kraftd_wire::{ApiError, ErrorCode};

use super::group_admin::distinct;
use super::group_members::caller;
use crate::auto_create::TopicCreator;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::coordinators::{Address, Groups, named_group};
use crate::internal_topics::is_internal;
use crate::shared::Shared;

/// Only a Java plug-in can store the description of a topology (KIP-1331).
const DESCRIPTION_NOT_STORED: i8 = 1;

pub(super) async fn heartbeat(
    shared: &Shared,
    signals: &BrokerSignals,
    groups: &Groups,
    topic_creator: &Arc<TopicCreator>,
    call: &Call,
    request: StreamsGroupHeartbeatRequest,
) -> StreamsGroupHeartbeatResponse {
    let caller = caller(call);
    let outcome = async {
        check_streams_protocol(&shared.config.settings, &signals.applied.get().image)?;
        topics_of(&request).try_for_each(|name| check_topic(name))?;
        let beat = StreamsHeartbeat::new(request)?;
        let group_id = beat.group_id().to_owned();
        let beat = groups.run(Address::Key(&group_id), move |shard, now| {
            Outcome::unless_refused(shard.streams_heartbeat(beat, &caller, now))
        });
        beat.await?
    };
    match outcome.await {
        Ok(mut answer) => {
            create_missing_topics(topic_creator, call, &mut answer);
            answer.response
        }
        Err(ApiError { code, message }) => {
            StreamsGroupHeartbeatResponse { error_code: code, error_message: message, ..Default::default() }
        }
    }
}

fn check_topic(name: &str) -> Result<(), ApiError> {
    let invalid = |message: String| ErrorCode::STREAMS_INVALID_TOPOLOGY.with(message);
    if is_internal(name) {
        return Err(invalid(format!("The topology names {name}, which only the brokers may use.")));
    }
    check_topic_name(name).map_err(|error| invalid(error.message.unwrap_or_default()))
}

/// In the background and in the member's name. None is created unless it may create them all.
fn create_missing_topics(topic_creator: &Arc<TopicCreator>, call: &Call, answer: &mut StreamsAnswer) {
    let missing = &answer.missing_topics;
    if missing.is_empty() {
        return;
    }
    let may_create_any = call.access.allows_on_cluster(Operation::Create);
    let names = missing.iter().map(|topic| &topic.name);
    let denied = names.filter(|name| !may_create_any && !call.access.allows(Operation::Create, Resource::Topic, name));
    let mut reasons = Vec::from_iter(denied.map(|name| format!("{name} (the application has no right to Create it)")));
    if reasons.is_empty() {
        reasons = topic_creator.create_described(call, missing);
    }
    answer.explain_missing_topics(&reasons);
}

pub(super) async fn describe(
    shared: &Shared,
    signals: &BrokerSignals,
    groups: &Groups,
    call: &Call,
    request: StreamsGroupDescribeRequest,
) -> StreamsGroupDescribeResponse {
    let mut response = StreamsGroupDescribeResponse::default();
    for group_id in distinct(request.group_ids) {
        let described = async {
            check_streams_protocol(&shared.config.settings, &signals.applied.get().image)?;
            let id = group_id.clone();
            groups
                .read(named_group(&group_id)?, View::WithInherited, move |shard, _| shard.describe_streams(&id))
                .await?
        };
        response.groups.push(match described.await {
            Ok(mut group) => {
                if request.include_authorized_operations {
                    group.authorized_operations = call.access.operations(Resource::Group, &group_id);
                }
                if request.include_topology_description {
                    group.topology_description_status = DESCRIPTION_NOT_STORED;
                }
                group
            }
            Err(ApiError { code, message }) => {
                DescribedGroup { group_id, error_code: code, error_message: message, ..Default::default() }
            }
        });
    }
    response
}
