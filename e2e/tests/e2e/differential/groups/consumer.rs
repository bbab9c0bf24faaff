//! ConsumerGroupHeartbeat, and groups that change their protocol.

use kraftd_protocol::consumer_group_heartbeat_request::TopicPartitions;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};

use super::*;

type Beat = ConsumerGroupHeartbeatRequest;

/// A group that assigns at once, so that no answer depends on timing. Its heartbeat interval shows when that holds.
fn prompt_group(side: &mut Side, topic: &Topic) -> String {
    const GROUP_RESOURCE: i8 = 32;
    side.unordered("members");
    side.unordered("partitions");
    let group = new_group(side);
    let settings = [("consumer.assignment.interval.ms", "0"), ("consumer.heartbeat.interval.ms", "6000")];
    let configs = settings.map(|(name, value)| AlterableConfig {
        name: name.into(),
        value: Some(value.into()),
        ..Default::default()
    });
    let resource = AlterConfigsResource {
        resource_type: GROUP_RESOURCE,
        resource_name: group.clone(),
        configs: configs.into(),
        ..Default::default()
    };
    let altered =
        side.client().call(&IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() });
    assert_eq!(altered.responses[0].error_code, ErrorCode::NONE);
    kraftd_e2e::eventually("the coordinator has the group's settings and the topic", || {
        let answer = side.client().call(&groups::consumer_join(&group, "probe", topic));
        side.client().call(&groups::consumer_heartbeat(&group, "probe", -1));
        side.client().call(&DeleteGroupsRequest { groups_names: vec![group.clone()], ..Default::default() });
        answer.heartbeat_interval_ms == 6000 && answer.assignment.is_some_and(|it| !it.topic_partitions.is_empty())
    });
    group
}

fn owning(beat: Beat, topic: &Topic, partitions: &[i32]) -> Beat {
    let owned = TopicPartitions { topic_id: topic.id, partitions: partitions.into(), ..Default::default() };
    Beat { topic_partitions: Some(vec![owned]), ..beat }
}

#[test]
fn two_members_share_a_topic_step_by_step() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        for version in versions::<Beat>() {
            let group = prompt_group(side, &topic);
            let beat = |member_id, epoch| groups::consumer_heartbeat(&group, member_id, epoch);
            // Which member gets which partition is fixed only with this assignor and static members.
            let join = |id: &str| Beat {
                server_assignor: Some("range".to_owned()),
                instance_id: Some(id.to_owned()),
                rack_id: Some("rack".to_owned()),
                ..groups::consumer_join(&group, id, &topic)
            };
            let first = side.call(version, &join("a")).member_epoch;
            side.call(version, &beat("a", first));
            let second = side.call(version, &join("b")).member_epoch;
            side.call(version, &beat("a", first));
            side.call(version, &owning(beat("a", first), &topic, &[0, 1]));
            look_at(side, &group);
            side.call(version, &owning(beat("a", first), &topic, &[0]));
            for stale in
                [beat("a", first), owning(beat("a", first), &topic, &[1]), owning(beat("a", first), &topic, &[0])]
            {
                side.call(version, &stale);
            }
            side.call(version, &beat("a", second + 1));
            side.call(version, &beat("b", second));
            look_at(side, &group);
            side.call(version, &beat("a", -1));
            look_at(side, &group);
            side.call(version, &beat("b", second));
            side.call(version, &beat("b", -1));
            look_at(side, &group);
        }
    });
}

#[test]
fn invalid_heartbeats() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let (group, classic) = (prompt_group(side, &topic), new_group(side));
        side.client()
            .call_at(3, &JoinGroupRequest { protocol_type: "connect".to_owned(), ..groups::join(&classic, &topic) });
        let join = groups::consumer_join(&group, "a", &topic);
        for version in versions::<Beat>() {
            for invalid in [
                Beat { group_id: " ".to_owned(), ..join.clone() },
                Beat { group_id: classic.clone(), ..join.clone() },
                Beat { instance_id: Some(String::new()), ..join.clone() },
                Beat { rack_id: Some(String::new()), ..join.clone() },
                Beat { rebalance_timeout_ms: -1, ..join.clone() },
                Beat { topic_partitions: None, ..join.clone() },
                Beat { subscribed_topic_names: None, ..join.clone() },
                Beat { server_assignor: Some("sticky".to_owned()), ..join.clone() },
                owning(join.clone(), &topic, &[0]),
                groups::consumer_heartbeat(&group, "", 1),
                groups::consumer_heartbeat(&classic, "a", 1),
            ] {
                side.call(version, &invalid);
            }
            for epoch in [-3, -2, -1, 1] {
                side.call(version, &groups::consumer_heartbeat(&group, "stranger", epoch));
            }
            side.call(version, &Beat { member_id: String::new(), ..join.clone() });
        }
        side.call(1, &Beat { subscribed_topic_regex: Some("[".to_owned()), ..join });
    });
}

#[test]
fn a_static_member_leaves_and_is_succeeded() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let group = prompt_group(side, &topic);
        let of = |instance: &str, beat| Beat { instance_id: Some(instance.to_owned()), ..beat };
        let beat = |member_id, epoch| groups::consumer_heartbeat(&group, member_id, epoch);
        let epoch = side.call(1, &of("i", groups::consumer_join(&group, "old", &topic))).member_epoch;
        side.call(1, &of("i", groups::consumer_join(&group, "new", &topic)));
        side.call(1, &of("unknown", beat("old", epoch)));
        side.call(1, &of("i", beat("old", -2)));
        side.call(1, &of("i", beat("old", epoch)));
        look_at(side, &group);
        side.call(1, &of("i", groups::consumer_join(&group, "new", &topic)));
        side.call(1, &of("i", beat("old", epoch)));
        side.call(1, &of("i", beat("old", -2)));
        look_at(side, &group);
    });
}

#[test]
fn a_regex_is_given_the_topics_that_it_matches_after_the_named_ones() {
    compare(|side| {
        let named = side.topic(1, &[]);
        let topic = side.topic(2, &[]);
        side.unordered("topic_partitions");
        for names in [vec![], vec![named.name.clone()]] {
            let group = prompt_group(side, &topic);
            let join = Beat {
                subscribed_topic_names: Some(names),
                subscribed_topic_regex: Some(format!(r"\Q{}\E|topic", topic.name)),
                ..groups::consumer_join(&group, "a", &topic)
            };
            let beat = groups::consumer_heartbeat(&group, "a", side.call(1, &join).member_epoch);
            let answer = kraftd_e2e::eventually("the member has more partitions", || {
                Some(side.client().call(&beat)).filter(|answer| answer.assignment.is_some())
            });
            side.note("the next assignment", &answer);
        }
    });
}

#[test]
fn commits_and_fetches_are_checked_against_the_member_epoch() {
    compare(|side| {
        let (topic, later) = (side.topic(1, &[]), side.topic(1, &[]));
        let group = prompt_group(side, &later);
        let first = side.call(1, &groups::consumer_join(&group, "a", &topic)).member_epoch;
        let both = Some(vec![topic.name.clone(), later.name.clone()]);
        let resubscribe = Beat { subscribed_topic_names: both, ..groups::consumer_heartbeat(&group, "a", first) };
        let epoch = side.client().call(&resubscribe).member_epoch;
        for (member_id, epoch) in
            [("a", epoch), ("a", first), ("a", first - 1), ("a", epoch + 1), ("b", epoch), ("", -1)]
        {
            for (version, topic) in [(8, &topic), (10, &topic), (10, &later)] {
                let commit = groups::commit(&group, topic, 0, epoch.into());
                side.call(
                    version,
                    &OffsetCommitRequest {
                        member_id: member_id.to_owned(),
                        generation_id_or_member_epoch: epoch,
                        ..commit
                    },
                );
            }
            let mut fetch = groups::fetch(&group, Some((&topic, &[0])));
            (fetch.groups[0].member_id, fetch.groups[0].member_epoch) = (Some(member_id.to_owned()), epoch);
            side.call(10, &fetch);
        }
    });
}

#[test]
fn a_classic_group_changes_its_protocol_and_changes_back() {
    compare(|side| {
        let (topic, other) = (side.topic(1, &[]), side.topic(1, &[]));
        let group = prompt_group(side, &other);
        let mut member = found(side, &group, &topic);
        let rejoin = JoinGroupRequest { member_id: member.member_id.clone(), ..groups::join(&group, &topic) };
        side.call(1, &groups::consumer_join(&group, "modern", &other));
        look_at(side, &group);
        side.call(4, &groups::heartbeat(&group, &member));
        side.call(5, &groups::sync(&group, &member, ""));
        member = side.call(9, &rejoin);
        side.call(5, &groups::sync(&group, &member, ""));
        side.call(4, &groups::heartbeat(&group, &member));
        side.call(9, &groups::join(&group, &topic));
        side.call(9, &JoinGroupRequest { protocol_type: "connect".to_owned(), ..rejoin.clone() });
        side.call(4, &HeartbeatRequest { member_id: "modern".to_owned(), ..groups::heartbeat(&group, &member) });
        look_at(side, &group);

        side.call(1, &groups::consumer_heartbeat(&group, "modern", -1));
        look_at(side, &group);
        side.call(4, &groups::heartbeat(&group, &member));
        side.call(9, &rejoin);
    });
}
