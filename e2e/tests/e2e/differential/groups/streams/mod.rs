//! Streams groups.

mod members;
mod neighbours;
mod topologies;

use kraftd_e2e::eventually;
use kraftd_e2e::streams::{describe, heartbeat, internal, join, reading};
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::streams_group_heartbeat_request::{Subtopology, TaskIds};

use super::*;

type Beat = StreamsGroupHeartbeatRequest;

fn configuring(group: &str, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    const GROUP_RESOURCE: i8 = 32;
    let configs = settings.iter().map(|(name, value)| AlterableConfig {
        name: (*name).into(),
        value: Some((*value).into()),
        ..Default::default()
    });
    let resource = AlterConfigsResource {
        resource_type: GROUP_RESOURCE,
        resource_name: group.to_owned(),
        configs: configs.collect(),
        ..Default::default()
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() }
}

/// A group that assigns at once, so that no answer depends on timing. It has seen every topic created before it.
fn prompt_group(side: &mut Side, settings: &[(&str, &str)]) -> String {
    side.unordered("members");
    let group = new_group(side);
    let prompt = [
        ("streams.assignment.interval.ms", "0"),
        ("streams.initial.rebalance.delay.ms", "0"),
        ("streams.heartbeat.interval.ms", "6000"),
    ];
    let all = std::collections::BTreeMap::from_iter(prompt.iter().chain(settings).copied());
    let altered = side.client().call(&configuring(&group, &Vec::from_iter(all)));
    assert_eq!(altered.responses[0].error_code, ErrorCode::NONE);
    eventually("the coordinator has the group's settings", || {
        let answer = side.client().call(&join(&group, "probe", vec![reading("0", &["never-created"])]));
        side.client().call(&heartbeat(&group, "probe", -1));
        side.client().call(&DeleteGroupsRequest { groups_names: vec![group.clone()], ..Default::default() });
        answer.heartbeat_interval_ms == 6000
    });
    group
}

/// Records an answer, without the wording of its statuses and without the endpoints, whose epoch is opaque.
#[track_caller]
fn beat(side: &mut Side, version: i16, request: &Beat) -> StreamsGroupHeartbeatResponse {
    let answer = side.client().call_at(version, request);
    let mut noted = StreamsGroupHeartbeatResponse {
        endpoint_information_epoch: 0,
        partitions_by_user_endpoint: None,
        ..answer.clone()
    };
    noted.status.iter_mut().flatten().for_each(|status| status.status_detail.clear());
    side.note(&format!("heartbeat v{version}"), &noted);
    answer
}

/// Says which tasks of subtopology 0 a member has.
fn owning(beat: Beat, active: &[i32], standby: &[i32]) -> Beat {
    let list = |partitions: &[i32]| {
        let entry = TaskIds { subtopology_id: "0".to_owned(), partitions: partitions.into(), ..Default::default() };
        Some(if partitions.is_empty() { vec![] } else { vec![entry] })
    };
    Beat { active_tasks: list(active), standby_tasks: list(standby), warmup_tasks: list(&[]), ..beat }
}

#[track_caller]
fn look(side: &mut Side, group: &str) {
    look_at(side, group);
    for version in versions::<StreamsGroupDescribeRequest>() {
        let request = StreamsGroupDescribeRequest {
            include_authorized_operations: version > 0,
            include_topology_description: true,
            ..describe(group)
        };
        side.call(version, &request);
    }
}

#[test]
fn a_groups_settings_are_checked() {
    compare(|side| {
        for setting in [
            ("streams.session.timeout.ms", "44999"),
            ("streams.session.timeout.ms", "60000"),
            ("streams.heartbeat.interval.ms", "15001"),
            ("streams.assignment.interval.ms", "15001"),
            ("streams.task.offset.interval.ms", "14999"),
            ("streams.num.standby.replicas", "2"),
            ("streams.num.standby.replicas", "3"),
            ("streams.assignor.name", "sticky"),
            ("streams.assignor.name", "other"),
            ("streams.rack.aware.assignment.tags", "zone, rack"),
            ("streams.rack.aware.assignment.tags", "zone,zone"),
        ] {
            let group = side.name("group");
            side.call(1, &configuring(&group, &[setting]));
        }
    });
}
