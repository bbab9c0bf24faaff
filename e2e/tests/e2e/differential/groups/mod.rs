//! Consumer groups and their offsets.

mod classic;
mod consumer;
mod offsets;
mod streams;

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::{Topic, groups};
use kraftd_protocol::*;
use kraftd_wire::ErrorCode;

/// A group's name, once its coordinator is ready.
fn new_group(side: &mut Side) -> String {
    side.id_field("member_id");
    side.id_field("leader");
    let group = side.name("group");
    groups::coordinator(side.cluster(), &group);
    group
}

/// Makes a stable classic group of one member.
fn found(side: &mut Side, group: &str, topic: &Topic) -> JoinGroupResponse {
    let member = side.client().call_at(3, &groups::join(group, topic));
    assert_eq!(side.client().call(&groups::sync(group, &member, "")).error_code, ErrorCode::NONE);
    member
}

/// Apache Kafka may answer a join before the group's first record is committed, and describes only what is committed.
/// A stable fetch is answered after every earlier write.
fn settle(side: &mut Side, group: &str) {
    side.client().call(&OffsetFetchRequest { require_stable: true, ..groups::fetch(group, None) });
}

/// Records the group as all three views show it.
#[track_caller]
fn look_at(side: &mut Side, group: &str) {
    settle(side, group);
    for version in versions::<DescribeGroupsRequest>() {
        let groups = vec![group.to_owned()];
        side.call(
            version,
            &DescribeGroupsRequest { groups, include_authorized_operations: true, ..Default::default() },
        );
    }
    for version in versions::<ConsumerGroupDescribeRequest>() {
        let (group_ids, include_authorized_operations) = (vec![group.to_owned()], version > 0);
        side.call(
            version,
            &ConsumerGroupDescribeRequest { group_ids, include_authorized_operations, ..Default::default() },
        );
    }
    for version in versions::<ListGroupsRequest>() {
        list(side, version, group, &ListGroupsRequest::default());
    }
}

/// Other cases' groups are on the same node.
#[track_caller]
fn list(side: &mut Side, version: i16, group: &str, request: &ListGroupsRequest) {
    let mut listed = kraftd_e2e::eventually("every shard is loaded", || {
        Some(side.client().call_at(version, request)).filter(|listed| listed.error_code.is_ok())
    });
    listed.groups.retain(|listed| listed.group_id == group);
    side.note("ListGroups", &listed);
}

#[test]
fn find_coordinator() {
    compare(|side| {
        let group = new_group(side);
        for version in versions::<FindCoordinatorRequest>() {
            side.call(version, &groups::find(&group, 0));
            side.call(version, &groups::find("", 0));
        }
        side.call(3, &groups::find(&group, 2));
        side.call(3, &groups::find(&group, 9));
        side.call(6, &groups::find(&group, 9));
    });
}

#[test]
fn a_group_that_does_not_exist() {
    compare(|side| {
        let group = new_group(side);
        look_at(side, &group);
        for version in versions::<DeleteGroupsRequest>() {
            side.call(version, &DeleteGroupsRequest { groups_names: vec![group.clone()], ..Default::default() });
        }
        side.call(1, &ConsumerGroupDescribeRequest { group_ids: vec![String::new()], ..Default::default() });
    });
}

#[test]
fn list_groups_filters_by_state_and_type() {
    compare(|side| {
        let (group, topic) = (new_group(side), side.topic(1, &[]));
        found(side, &group, &topic);
        for (state, kind) in
            [(" stable ", "Classic"), ("Empty", "classic"), ("Stable", "consumer"), ("Stable", "other")]
        {
            let (states_filter, types_filter) = (vec![state.to_owned()], vec![kind.to_owned()]);
            list(side, 5, &group, &ListGroupsRequest { states_filter, types_filter, ..Default::default() });
        }
    });
}

#[test]
fn only_a_group_without_members_is_deleted_and_its_offsets_go_with_it() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<DeleteGroupsRequest>() {
            let group = new_group(side);
            let delete = DeleteGroupsRequest { groups_names: vec![group.clone(), group.clone()], ..Default::default() };
            side.call(9, &groups::commit(&group, &topic, 0, 5));
            let member_id = found(side, &group, &topic).member_id;
            side.call(version, &delete);
            side.call(0, &LeaveGroupRequest { group_id: group.clone(), member_id, ..Default::default() });
            side.call(version, &delete);
            side.call(9, &groups::fetch(&group, None));
            look_at(side, &group);
        }
    });
}
