//! What an application needs on the topics of its topology.

use kraftd_e2e::differential::Side;
use kraftd_e2e::streams::{describe, internal, join, reading};
use kraftd_e2e::{eventually, groups, sasl};
use kraftd_protocol::streams_group_heartbeat_request::Subtopology;
use kraftd_protocol::{ApiKey, CreateAclsRequest};

use super::{Guarded, allow, compare};

const READ: i8 = 3;
const CREATE: i8 = 5;
const DESCRIBE: i8 = 8;
const TOPIC: i8 = 2;
const GROUP: i8 = 3;

#[test]
fn an_application_must_describe_every_topic_and_may_create_only_with_that_right() {
    compare(|side| {
        let user = ApiKey::StreamsGroupHeartbeat.name();
        let mut client = sasl::log_in(&Guarded::endpoints(side.cluster())[0], user);
        let grant = |side: &mut Side, operation, kind, name: &str| {
            let creations = vec![allow(user, operation, kind, name)];
            side.client().call(&CreateAclsRequest { creations, ..Default::default() });
            // A topic that is created after the ACL shows on the broker no sooner than that does.
            side.topic(1, &[]);
        };
        let source = side.topic(1, &[]).name;
        let group = side.name("group");
        let changelog = side.name("changelog");
        groups::coordinator(side.cluster(), &group);
        let state_changelog_topics = vec![internal(&changelog, 0)];
        let joining = join(&group, "a", vec![Subtopology { state_changelog_topics, ..reading("0", &[&source]) }]);

        grant(side, READ, GROUP, &group);
        grant(side, DESCRIBE, TOPIC, &source);
        side.note("the join", &client.call(&joining));
        let other = side.name("group");
        groups::coordinator(side.cluster(), &other);
        grant(side, DESCRIBE, GROUP, &other);
        side.client().call(&join(&other, "a", vec![reading("0", &["hidden"])]));
        side.note("a group with a hidden topic", &client.call(&describe(&other)));

        grant(side, DESCRIBE, TOPIC, &changelog);
        let statuses = client.call(&joining).status.unwrap_or_default();
        let is_told = statuses.iter().any(|it| it.status_detail.to_lowercase().contains("create"));
        assert!(is_told, "{statuses:?}");
        side.note("its state", &client.call(&describe(&group)).groups[0].group_state);
        assert!(side.client().try_metadata().unwrap().topics.iter().all(|it| it.name.as_ref() != Some(&changelog)));

        grant(side, CREATE, TOPIC, &changelog);
        eventually("the changelog is created", || {
            client.call(&joining);
            client.call(&describe(&group)).groups[0].group_state != "NotReady"
        });
    });
}
