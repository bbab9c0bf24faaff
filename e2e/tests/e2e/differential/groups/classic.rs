//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use kraftd_protocol::leave_group_request::MemberIdentity;

use super::*;

fn leave(group: &str, member_id: &str, instance_id: Option<&str>) -> LeaveGroupRequest {
    let (member_id, group_instance_id) = (member_id.to_owned(), instance_id.map(str::to_owned));
    let members = vec![MemberIdentity { member_id: member_id.clone(), group_instance_id, ..Default::default() }];
    LeaveGroupRequest { group_id: group.to_owned(), member_id, members, ..Default::default() }
}

/// The lowest versions of the four requests, and then the highest.
const VERSIONS: [[i16; 4]; 2] = [[0, 0, 0, 0], [9, 5, 4, 5]];

#[test]
fn a_member_from_its_join_to_its_leave() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for [join_version, sync_version, heartbeat_version, leave_version] in VERSIONS {
            let group = new_group(side);
            let mut member = side.call(join_version, &groups::join(&group, &topic));
            if member.error_code == ErrorCode::MEMBER_ID_REQUIRED {
                look_at(side, &group);
                member = side.call(
                    join_version,
                    &JoinGroupRequest { member_id: member.member_id, ..groups::join(&group, &topic) },
                );
            }
            let rejoin = JoinGroupRequest { member_id: member.member_id.clone(), ..groups::join(&group, &topic) };
            look_at(side, &group);
            side.call(heartbeat_version, &groups::heartbeat(&group, &member));
            side.call(join_version, &rejoin);
            side.call(sync_version, &groups::sync(&group, &member, "mine"));
            side.call(sync_version, &groups::sync(&group, &member, "too late"));
            look_at(side, &group);
            side.call(join_version, &rejoin);
            side.call(heartbeat_version, &groups::heartbeat(&group, &member));
            side.call(sync_version, &groups::sync(&group, &member, "stale"));
            side.call(leave_version, &leave(&group, &member.member_id, None));
            side.call(leave_version, &leave(&group, &member.member_id, None));
            side.call(heartbeat_version, &groups::heartbeat(&group, &member));
            side.call(sync_version, &groups::sync(&group, &member, "gone"));
            look_at(side, &group);
            side.call(3, &groups::join(&group, &topic));
        }
    });
}

#[test]
fn invalid_requests() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        let (taken, unused) = (new_group(side), new_group(side));
        let member = found(side, &taken, &topic);
        let stranger = JoinGroupResponse { member_id: "stranger".to_owned(), ..member.clone() };
        for [join_version, sync_version, heartbeat_version, leave_version] in VERSIONS {
            for group in [&taken, &unused, ""] {
                let join = groups::join(group, &topic);
                side.call(join_version, &JoinGroupRequest { member_id: "stranger".to_owned(), ..join.clone() });
                side.call(join_version, &JoinGroupRequest { session_timeout_ms: 1, ..join.clone() });
                side.call(join_version, &JoinGroupRequest { session_timeout_ms: i32::MAX, ..join.clone() });
                side.call(join_version, &JoinGroupRequest { protocols: vec![], ..join.clone() });
                side.call(join_version, &JoinGroupRequest { protocol_type: String::new(), ..join });
                side.call(sync_version, &groups::sync(group, &stranger, ""));
                side.call(heartbeat_version, &groups::heartbeat(group, &stranger));
                side.call(leave_version, &leave(group, "stranger", None));
                side.call(leave_version, &leave(group, "", Some("stranger")));
            }
        }
        let mut other_protocol = groups::join(&taken, &topic);
        other_protocol.protocols[0].name = "sticky".to_owned();
        side.call(9, &other_protocol);
        side.call(9, &JoinGroupRequest { protocol_type: "connect".to_owned(), ..groups::join(&taken, &topic) });
        side.call(
            5,
            &SyncGroupRequest { protocol_name: Some("sticky".to_owned()), ..groups::sync(&taken, &member, "") },
        );
        side.call(5, &SyncGroupRequest { protocol_name: None, ..groups::sync(&taken, &member, "") });
        look_at(side, &unused);
    });
}

#[test]
fn a_second_member_makes_the_first_join_again() {
    compare(|side| {
        side.unordered("members");
        let (group, topic) = (new_group(side), side.topic(1, &[]));
        let first = found(side, &group, &topic);
        let (mut other, join) = (side.cluster().client(), groups::join(&group, &topic));
        let second = JoinGroupRequest { group_instance_id: Some("second".to_owned()), ..join.clone() };
        let second = std::thread::spawn(move || other.call(&second));
        let heartbeat = groups::heartbeat(&group, &first);
        kraftd_e2e::eventually("the rebalance starts", || side.client().call(&heartbeat).error_code.is_error());

        side.call(4, &heartbeat);
        side.call(5, &groups::sync(&group, &first, ""));
        let (member_id, generation_id_or_member_epoch) = (first.member_id.clone(), first.generation_id);
        let commit = groups::commit(&group, &topic, 0, 1);
        side.call(9, &OffsetCommitRequest { member_id: member_id.clone(), generation_id_or_member_epoch, ..commit });
        side.call(6, &DescribeGroupsRequest { groups: vec![group.clone()], ..Default::default() });
        let first = side.call(9, &JoinGroupRequest { member_id, ..join });
        let second = second.join().unwrap();
        side.note("the second member's join", &second);
        side.call(5, &groups::sync(&group, &first, "mine"));
        side.call(5, &groups::sync(&group, &second, "not mine to give"));
    });
}

#[test]
fn a_static_member_replaces_and_fences_its_predecessor() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in [5, 9] {
            let group = new_group(side);
            let group_instance_id = Some("instance".to_owned());
            let join =
                JoinGroupRequest { group_instance_id: group_instance_id.clone(), ..groups::join(&group, &topic) };
            let old = side.call(version, &join);
            side.call(5, &groups::sync(&group, &old, "mine"));
            let new = side.call(version, &join);
            side.call(5, &groups::sync(&group, &new, "ignored"));
            look_at(side, &group);

            side.call(version, &JoinGroupRequest { member_id: old.member_id.clone(), ..join });
            side.call(
                4,
                &HeartbeatRequest { group_instance_id: group_instance_id.clone(), ..groups::heartbeat(&group, &old) },
            );
            side.call(5, &SyncGroupRequest { group_instance_id, ..groups::sync(&group, &old, "") });
            side.call(5, &leave(&group, &old.member_id, Some("instance")));
            side.call(5, &leave(&group, "", Some("instance")));
            look_at(side, &group);
        }
    });
}
