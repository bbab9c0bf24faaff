//! Joining, rebalancing, leaving and committing.

use kraftd_protocol::streams_group_heartbeat_request::{Endpoint, KeyValue, TaskOffset};
use kraftd_wire::Offset;

use super::super::offsets::transactional_commit;
use super::*;

#[test]
fn two_members_share_the_tasks_step_by_step() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        let joining = |group: &str, id| join(group, id, vec![reading("0", &[&topic.name])]);
        for version in versions::<Beat>() {
            let group = prompt_group(side, &[]);
            let of = |id, epoch, active| owning(heartbeat(&group, id, epoch), active, &[]);
            let first = beat(side, version, &joining(&group, "a")).member_epoch;
            beat(side, version, &of("a", first, &[0, 1]));
            beat(side, version, &heartbeat(&group, "a", first));
            let second = beat(side, version, &joining(&group, "b")).member_epoch;
            beat(side, version, &heartbeat(&group, "a", first));
            look(side, &group);
            beat(side, version, &of("a", first, &[0]));
            for stale in [heartbeat(&group, "a", first), of("a", first, &[1]), of("a", first, &[0])] {
                beat(side, version, &stale);
            }
            beat(side, version, &heartbeat(&group, "a", second + 1));
            beat(side, version, &of("a", second, &[2]));
            beat(side, version, &heartbeat(&group, "b", second));
            look(side, &group);
            beat(side, version, &joining(&group, "b"));
            beat(side, version, &heartbeat(&group, "a", -1));
            look(side, &group);
            beat(side, version, &of("b", second, &[1]));
            beat(side, version, &heartbeat(&group, "b", -1));
            look(side, &group);
        }
    });
}

#[test]
fn active_tasks_and_standbys_change_roles_in_place_and_the_endpoints_follow() {
    compare(|side| {
        side.unordered("partitions_by_user_endpoint");
        let topic = side.topic(2, &[]);
        let changelog = side.topic(2, &[]);
        let group = prompt_group(side, &[("streams.num.standby.replicas", "1")]);
        let joining = |id: &str| {
            let state_changelog_topics = vec![internal(&changelog.name, 0)];
            let subtopology = Subtopology { state_changelog_topics, ..reading("0", &[&topic.name]) };
            let user_endpoint = Some(Endpoint { host: id.to_owned(), port: 40_000, ..Default::default() });
            Beat { user_endpoint, ..join(&group, id, vec![subtopology]) }
        };
        let first = beat(side, 1, &joining("a")).member_epoch;
        let second = beat(side, 1, &joining("b")).member_epoch;
        for (id, epoch, active, standby) in [
            ("a", first, &[0, 1][..], &[][..]),
            ("b", second, &[], &[0]),
            ("a", first, &[0], &[1]),
            ("b", second, &[], &[0]),
            ("b", second, &[1], &[0]),
        ] {
            let request =
                Beat { endpoint_information_epoch: -1, ..owning(heartbeat(&group, id, epoch), active, standby) };
            let partitions_by_user_endpoint = beat(side, 1, &request).partitions_by_user_endpoint;
            side.note(
                "endpoints",
                &StreamsGroupHeartbeatResponse { partitions_by_user_endpoint, ..Default::default() },
            );
            look(side, &group);
        }
        beat(side, 1, &heartbeat(&group, "a", -1));
        beat(side, 1, &heartbeat(&group, "b", second));
        look(side, &group);
    });
}

#[test]
fn invalid_heartbeats() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let group = prompt_group(side, &[]);
        let good = join(&group, "a", vec![reading("0", &[&topic.name])]);
        beat(side, 1, &heartbeat(&group, "a", 1));
        let epoch = beat(side, 1, &good).member_epoch;
        let by_pattern = Subtopology { source_topic_regex: vec!["a.*".to_owned()], ..reading("0", &[]) };
        for invalid in [
            Beat { group_id: " ".to_owned(), ..good.clone() },
            Beat { member_id: String::new(), ..good.clone() },
            Beat { instance_id: Some(String::new()), ..good.clone() },
            Beat { rack_id: Some(String::new()), ..good.clone() },
            Beat { rebalance_timeout_ms: -1, ..good.clone() },
            Beat { topology: None, ..good.clone() },
            Beat { warmup_tasks: None, ..good.clone() },
            Beat { member_epoch: epoch, ..good.clone() },
            Beat { task_offsets: Some(vec![TaskOffset::default(); 2]), ..heartbeat(&group, "a", epoch) },
            Beat { active_tasks: Some(vec![]), ..heartbeat(&group, "a", epoch) },
            owning(good.clone(), &[0], &[]),
            join(&group, "b", vec![by_pattern]),
            join(&group, "b", vec![reading("1", &[&topic.name])]),
        ] {
            beat(side, 1, &invalid);
        }
        for epoch in [-3, -2, -1, 1] {
            beat(side, 1, &heartbeat(&group, "stranger", epoch));
        }
        look(side, &group);
        side.call(1, &describe(""));
    });
}

#[test]
fn a_static_member_leaves_and_is_succeeded() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let group = prompt_group(side, &[]);
        let of = |instance: &str, beat| Beat { instance_id: Some(instance.to_owned()), ..beat };
        let joining = |id, process: &str| Beat {
            process_id: Some(process.to_owned()),
            ..of("i", join(&group, id, vec![reading("0", &[&topic.name])]))
        };
        let epoch = beat(side, 1, &joining("old", "p")).member_epoch;
        beat(side, 1, &joining("new", "p"));
        beat(side, 1, &of("unknown", heartbeat(&group, "old", epoch)));
        beat(side, 1, &of("i", heartbeat(&group, "old", -2)));
        beat(side, 1, &of("i", heartbeat(&group, "old", epoch)));
        look(side, &group);
        beat(side, 1, &Beat { rebalance_timeout_ms: 200_000, ..joining("new", "p") });
        beat(side, 1, &of("i", heartbeat(&group, "old", epoch)));
        look(side, &group);
        beat(side, 1, &of("i", heartbeat(&group, "new", -2)));
        beat(side, 1, &joining("moved", "q"));
        look(side, &group);
    });
}

#[test]
fn members_hear_of_a_stale_topology_missing_tags_and_a_shutdown() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<Beat>() {
            let group = prompt_group(side, &[("streams.rack.aware.assignment.tags", "zone")]);
            let at_epoch = |id, epoch| {
                let mut request = join(&group, id, vec![reading("0", &[&topic.name])]);
                request.topology.as_mut().unwrap().epoch = epoch;
                request
            };
            let offsets = |offset| Some(vec![TaskOffset { subtopology_id: "0".into(), offset, ..Default::default() }]);
            let full = Beat {
                client_tags: Some(vec![KeyValue { key: "zone".into(), value: "z".into(), ..Default::default() }]),
                rack_id: Some("rack".into()),
                ..at_epoch("a", 3)
            };
            let epoch = beat(side, version, &full).member_epoch;
            let progress = Beat {
                task_offsets: offsets(Offset(5)),
                task_end_offsets: offsets(Offset(9)),
                ..owning(heartbeat(&group, "a", epoch), &[0], &[])
            };
            beat(side, version, &progress);
            beat(side, version, &at_epoch("b", 2));
            beat(side, version, &at_epoch("c", 4));
            look(side, &group);
            beat(side, version, &Beat { shutdown_application: true, ..heartbeat(&group, "b", -1) });
            beat(side, version, &owning(heartbeat(&group, "a", epoch), &[0], &[]));
            beat(side, version, &heartbeat(&group, "a", -1));
            beat(side, version, &full);
        }
    });
}

#[test]
fn an_assignment_waits_for_the_initial_delay_and_for_the_interval() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        for setting in ["streams.initial.rebalance.delay.ms", "streams.assignment.interval.ms"] {
            let group = prompt_group(side, &[(setting, "15000")]);
            for id in ["a", "b"] {
                beat(side, 1, &join(&group, id, vec![reading("0", &[&topic.name])]));
            }
            look(side, &group);
        }
    });
}

#[test]
fn commits_and_fetches_are_checked_against_the_epoch_of_each_task() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        let other = side.topic(1, &[]);
        let group = prompt_group(side, &[]);
        let joining = |id| join(&group, id, vec![reading("0", &[&topic.name])]);
        let first = beat(side, 1, &joining("a")).member_epoch;
        // Task 1 passes to another member and back, so the first member has had only task 0 throughout.
        let second = beat(side, 1, &joining("b")).member_epoch;
        beat(side, 1, &owning(heartbeat(&group, "a", first), &[0], &[]));
        beat(side, 1, &heartbeat(&group, "b", -1));
        let epoch = beat(side, 1, &heartbeat(&group, "a", second)).member_epoch;

        let in_transaction = transactional_commit(side, &group, &topic);
        for (member_id, epoch) in
            [("a", epoch), ("a", first), ("a", first - 1), ("a", epoch + 1), ("b", epoch), ("", -1)]
        {
            let member_id = member_id.to_owned();
            for (version, topic, partition) in [(8, &topic, 0), (10, &topic, 0), (10, &topic, 1), (10, &other, 0)] {
                let commit = groups::commit(&group, topic, partition, epoch.into());
                let member_id = member_id.clone();
                side.call(version, &OffsetCommitRequest { member_id, generation_id_or_member_epoch: epoch, ..commit });
            }
            for (version, partition) in [(5, 0), (5, 1), (6, 0), (6, 1)] {
                let mut commit = in_transaction.clone();
                commit.topics[0].partitions[0].partition_index = partition;
                let member_id = member_id.clone();
                side.call(
                    version,
                    &TxnOffsetCommitRequest { member_id, generation_id_or_member_epoch: epoch, ..commit },
                );
            }
            let mut fetch = groups::fetch(&group, Some((&topic, &[0, 1])));
            fetch.groups[0].member_id = Some(member_id);
            fetch.groups[0].member_epoch = epoch;
            side.call(10, &fetch);
        }
    });
}
