//! A streams group among the other kinds of group, and under the administrator's requests.

use kraftd_protocol::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};

use super::*;

#[test]
fn a_group_changes_between_classic_and_streams_only_while_it_is_empty_and_keeps_its_offsets() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let group = prompt_group(side, &[]);
        let joining = join(&group, "a", vec![reading("0", &[&topic.name])]);
        side.call(9, &groups::commit(&group, &topic, 0, 5));
        let member = found(side, &group, &topic);
        beat(side, 1, &joining);
        look(side, &group);
        let leave =
            LeaveGroupRequest { group_id: group.clone(), member_id: member.member_id.clone(), ..Default::default() };
        side.call(0, &leave);
        beat(side, 1, &heartbeat(&group, "a", 1));
        beat(side, 1, &joining);
        look(side, &group);

        side.call(9, &groups::join(&group, &topic));
        side.call(4, &groups::heartbeat(&group, &member));
        side.call(5, &groups::sync(&group, &member, ""));
        side.call(0, &leave);
        side.call(1, &groups::consumer_join(&group, "c", &topic));
        beat(side, 1, &heartbeat(&group, "a", -1));
        side.call(1, &groups::consumer_join(&group, "c", &topic));
        side.call(9, &JoinGroupRequest { member_id: "a".to_owned(), ..groups::join(&group, &topic) });
        found(side, &group, &topic);
        look(side, &group);
        side.call(9, &groups::fetch(&group, None));
    });
}

#[test]
fn a_consumer_group_never_becomes_a_streams_group() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let group = new_group(side);
        side.client().call(&groups::consumer_join(&group, "c", &topic));
        side.client().call(&groups::consumer_heartbeat(&group, "c", -1));
        beat(side, 1, &join(&group, "a", vec![reading("0", &[&topic.name])]));
        side.call(1, &describe(&group));
    });
}

#[test]
fn offsets_and_the_group_are_deleted_only_once_its_members_are_gone() {
    compare(|side| {
        let topics = [side.topic(1, &[]), side.topic(1, &[])];
        let group = prompt_group(side, &[]);
        let named = topics.each_ref().map(|topic| OffsetDeleteRequestTopic {
            name: topic.name.clone(),
            partitions: vec![OffsetDeleteRequestPartition::default()],
            ..Default::default()
        });
        let delete_offsets =
            OffsetDeleteRequest { group_id: group.clone(), topics: named.into(), ..Default::default() };
        let delete = DeleteGroupsRequest { groups_names: vec![group.clone()], ..Default::default() };
        for topic in &topics {
            side.call(9, &groups::commit(&group, topic, 0, 5));
        }
        for request in [join(&group, "a", vec![reading("0", &[&topics[0].name])]), heartbeat(&group, "a", -1)] {
            beat(side, 1, &request);
            side.call(0, &delete_offsets);
            side.call(9, &groups::fetch(&group, None));
            side.call(2, &delete);
            look(side, &group);
        }
    });
}

#[test]
fn list_groups_finds_a_group_that_is_not_ready() {
    compare(|side| {
        let group = prompt_group(side, &[]);
        beat(side, 1, &join(&group, "a", vec![reading("0", &["never-created"])]));
        for (state, kind) in [("not_ready", "Streams"), ("Stable", "streams"), ("not_ready", "consumer")] {
            let states_filter = vec![state.to_owned()];
            list(
                side,
                5,
                &group,
                &ListGroupsRequest { states_filter, types_filter: vec![kind.to_owned()], ..Default::default() },
            );
        }
    });
}
