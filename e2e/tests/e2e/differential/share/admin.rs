//! Members, and the administration of share groups.

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::share::{self, ACCEPT};
use kraftd_e2e::{Topic, eventually, groups};
use kraftd_protocol::*;

use super::{queue, reach, session};
use crate::differential::unknown_topic;

/// Joins, and sends heartbeats until the member has `count` partitions. Gives its epoch.
fn join_for(side: &mut Side, group: &str, member: &str, topic: &Topic, count: usize) -> i32 {
    eventually("the member has its partitions", || {
        let answer = side.client().call(&share::join(group, member, topic));
        let assigned =
            answer.assignment.iter().flat_map(|it| &it.topic_partitions).flat_map(|it| &it.partitions).count();
        if assigned == count { Ok(answer.member_epoch) } else { Err(Box::new(answer)) }
    })
}

fn delete(group: &str) -> DeleteGroupsRequest {
    DeleteGroupsRequest { groups_names: vec![group.to_owned()], ..Default::default() }
}

#[test]
fn a_group_lives_from_its_first_member_to_its_deletion() {
    compare(|side| {
        side.unordered("partitions");
        let group = side.name("sharers");
        share::configure(side.cluster(), &group, &[("share.assignment.interval.ms", "0")]);
        let topic = side.topic(2, &[]);
        share::coordinator(side.cluster(), &group);
        side.call(1, &share::describe(&group));
        side.call(1, &share::heartbeat(&group, "a", 1));
        side.call(1, &share::join(&group, "a", &topic));
        let epoch = join_for(side, &group, "a", &topic, 2);
        side.call(1, &share::heartbeat(&group, "a", epoch));
        side.call(1, &share::heartbeat(&group, "a", epoch + 1));
        side.call(1, &share::heartbeat(&group, "b", epoch));
        side.call(1, &ShareGroupDescribeRequest { include_authorized_operations: true, ..share::describe(&group) });
        let listed =
            side.client().call(&ListGroupsRequest { types_filter: vec!["Share".into()], ..Default::default() });
        side.note("the list", &listed.groups.iter().find(|it| it.group_id == group));
        side.call(1, &share::offsets(&group, None));
        side.call(0, &share::alter(&group, &topic, 0, 0));
        side.call(0, &share::delete_offsets(&group, &topic));
        side.call(2, &delete(&group));

        join_for(side, &group, "b", &topic, 1);
        side.call(1, &share::heartbeat(&group, "a", -1));
        side.call(1, &share::heartbeat(&group, "b", -1));
        side.call(1, &share::heartbeat(&group, "b", -1));
        side.call(1, &share::describe(&group));
        side.call(2, &delete(&group));
        side.call(1, &share::describe(&group));
        side.call(1, &share::offsets(&group, None));
    });
}

#[test]
fn malformed_heartbeats_are_refused() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[]);
        let join = || share::join(&group, "a", &topic);
        for request in [
            share::join("", "a", &topic),
            share::join(&group, "", &topic),
            share::heartbeat(&group, "a", 0),
            share::heartbeat(&group, "a", -2),
            ShareGroupHeartbeatRequest { subscribed_topic_names: Some(Vec::new()), ..join() },
            ShareGroupHeartbeatRequest { rack_id: Some(String::new()), ..join() },
        ] {
            side.call(1, &request);
        }
        side.call(1, &share::describe(""));
    });
}

#[test]
fn a_share_group_and_a_consumer_group_cannot_have_one_id() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[]);
        side.call(1, &groups::consumer_join(&group, "a", &topic));
        side.call(9, &groups::commit(&group, &topic, 0, 1));
        side.call(9, &groups::fetch(&group, None));
        let joined = side.client().call_at(5, &groups::join(&group, &topic));
        side.note("a classic join", &joined.error_code);
        side.call(6, &DescribeGroupsRequest { groups: vec![group], ..Default::default() });

        let other = side.name("group");
        groups::coordinator(side.cluster(), &other);
        side.client().call(&groups::commit(&other, &topic, 0, 1));
        side.call(1, &share::join(&other, "a", &topic));
        side.call(1, &share::describe(&other));
        side.call(0, &share::alter(&other, &topic, 0, 0));
        side.call(0, &share::delete_offsets(&other, &topic));
    });
}

#[test]
fn start_offsets_are_described_moved_and_deleted() {
    compare(|side| {
        let (group, topic) = queue(side, &[], &[5]);
        side.call(0, &share::alter(&group, &topic, 0, 3));
        side.call(0, &share::alter(&group, &topic, 7, 3));
        side.call(0, &share::alter(&group, &unknown_topic(), 0, 3));
        side.call(0, &share::alter("", &topic, 0, 3));
        for version in versions::<DescribeShareGroupOffsetsRequest>() {
            side.call(version, &share::offsets(&group, None));
            side.call(version, &share::offsets(&group, Some((&topic, &[0]))));
            side.call(version, &share::offsets(&group, Some((&unknown_topic(), &[0]))));
        }
        let mut a = session(side, &group, 1, &topic);
        side.note("from the new start", &a.take(2));
        a.say(&[(4, 4, &[ACCEPT])]);
        reach(side, &group, 1);

        side.call(0, &share::delete_offsets(&group, &unknown_topic()));
        side.call(0, &share::delete_offsets(&group, &topic));
        side.call(0, &share::delete_offsets(&group, &topic));
        side.call(1, &share::offsets(&group, None));
        side.call(1, &share::offsets(&group, Some((&topic, &[0]))));
    });
}

#[test]
fn a_new_group_begins_where_its_setting_says() {
    compare(|side| {
        for reset in ["latest", "earliest", "by_duration:P1000D"] {
            let group = side.name("sharers");
            share::configure(
                side.cluster(),
                &group,
                &[("share.auto.offset.reset", reset), ("share.assignment.interval.ms", "0")],
            );
            let topic = side.topic(1, &[]);
            side.cluster().write_batch(&topic, 0, &kraftd_e2e::Batch::of(["old"]).times([1]));
            side.cluster().write(&topic, 0, &["new"]);
            share::coordinator(side.cluster(), &group);
            join_for(side, &group, "a", &topic, 1);
            let mut a = session(side, &group, 1, &topic);
            let first = eventually("a record comes", || {
                let request = a.fetch(&[]);
                let answer = a.client.call(&request);
                let first = answer.responses.iter().flat_map(|it| &it.partitions).flat_map(share::deliveries).next();
                first.or_else(|| {
                    side.cluster().write(&topic, 0, &["later"]);
                    None
                })
            });
            side.note(reset, &first.0.min(2));
        }
    });
}

#[test]
fn a_groups_settings_keep_within_the_brokers_bounds() {
    compare(|side| {
        let group = side.name("sharers");
        for setting in [
            ("share.record.lock.duration.ms", "14999"),
            ("share.record.lock.duration.ms", "60000"),
            ("share.delivery.count.limit", "11"),
            ("share.partition.max.record.locks", "4001"),
            ("share.session.timeout.ms", "60001"),
            ("share.heartbeat.interval.ms", "4999"),
            ("share.auto.offset.reset", "none"),
            ("share.auto.offset.reset", "by_duration:-PT1H"),
            ("share.isolation.level", "serializable"),
            ("errors.deadletterqueue.topic.name", "__letters"),
            ("errors.deadletterqueue.topic.name", "letters"),
        ] {
            let answer = side.client().call(&share::settings(&group, &[setting]));
            side.note(&format!("{setting:?}"), &answer.responses[0].error_code);
        }
    });
}
