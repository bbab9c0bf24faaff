//! What the coordinator makes of a topology.

use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::streams_group_heartbeat_request::{CopartitionGroup, KeyValue, TopicInfo};

use super::*;

const MISSING_INTERNAL_TOPICS: i8 = 3;

/// Joins, and records the group once it no longer waits for internal topics.
#[track_caller]
fn run_until_created(side: &mut Side, group: &str, subtopologies: Vec<Subtopology>) {
    let joining = join(group, "a", subtopologies);
    let answer = eventually("the internal topics exist", || {
        let answer = side.client().call(&joining);
        let is_waiting = answer.status.iter().flatten().any(|it| it.status_code == MISSING_INTERNAL_TOPICS);
        if is_waiting { Err(answer.status) } else { Ok(answer) }
    });
    let statuses = Vec::from_iter(answer.status.iter().flatten().map(|it| it.status_code));
    side.note("outcome", &(answer.error_code, statuses));
    let described = side.client().call(&describe(group)).groups.remove(0);
    let tasks = described.members.first().map(|member| &member.assignment);
    side.note("group", &(&described.group_state, &described.topology, tasks));
}

#[test]
fn internal_topics_are_created_with_the_settings_that_the_topology_gives() {
    compare(|side| {
        let source = side.topic(3, &[]);
        let group = prompt_group(side, &[]);
        let changelog = format!("{group}-changelog");
        let topic_configs =
            vec![KeyValue { key: "cleanup.policy".into(), value: "compact".into(), ..Default::default() }];
        let state_changelog_topics =
            vec![TopicInfo { replication_factor: 1, topic_configs, ..internal(&changelog, 0) }];
        let subtopologies = vec![Subtopology { state_changelog_topics, ..reading("0", &[&source.name]) }];
        beat(side, 1, &join(&group, "a", subtopologies.clone()));
        run_until_created(side, &group, subtopologies);
        let resource = DescribeConfigsResource {
            resource_type: 2,
            resource_name: changelog,
            configuration_keys: Some(vec!["cleanup.policy".to_owned()]),
            ..Default::default()
        };
        side.call(4, &DescribeConfigsRequest { resources: vec![resource], ..Default::default() });
    });
}

#[test]
fn a_member_is_told_why_an_internal_topic_cannot_be_created() {
    compare(|side| {
        let source = side.topic(1, &[]);
        let group = prompt_group(side, &[]);
        let state_changelog_topics = vec![TopicInfo { replication_factor: 9, ..internal(&format!("{group}-log"), 0) }];
        let joining = join(&group, "a", vec![Subtopology { state_changelog_topics, ..reading("0", &[&source.name]) }]);
        eventually("the status has the controller's reason", || {
            let status = side.client().call(&joining).status.unwrap_or_default();
            if status.iter().any(|it| it.status_detail.contains("Unable to replicate")) { Ok(()) } else { Err(status) }
        });
        look(side, &group);
    });
}

#[test]
fn topologies_that_are_refused_or_cannot_run() {
    compare(|side| {
        let topics = [side.topic(1, &[]), side.topic(2, &[])];
        let [one, two] = topics.each_ref().map(|topic| topic.name.as_str());
        let stateful = |changelog| Subtopology { state_changelog_topics: vec![changelog], ..reading("0", &[one]) };
        let repartitioned = |source: &str, sink: &str| Subtopology {
            repartition_source_topics: vec![internal(source, 0)],
            repartition_sink_topics: vec![sink.to_owned()],
            ..reading(source, &[])
        };
        let copartition_groups = vec![CopartitionGroup { source_topics: vec![0, 1], ..Default::default() }];
        for subtopologies in [
            vec![],
            vec![reading("0", &[])],
            vec![reading("0", &["__consumer_offsets"])],
            vec![reading("0", &["no spaces"])],
            vec![reading("0", &[one, "never-created"])],
            vec![stateful(internal("fixed-changelog", 1))],
            vec![stateful(internal(two, 0))],
            vec![repartitioned("loop-a", "loop-b"), repartitioned("loop-b", "loop-a")],
            vec![Subtopology { repartition_source_topics: vec![internal("unwritten", 0)], ..reading("0", &[one]) }],
            vec![Subtopology { copartition_groups: copartition_groups.clone(), ..reading("0", &[one, two]) }],
        ] {
            let group = prompt_group(side, &[]);
            beat(side, 1, &join(&group, "a", subtopologies));
            look(side, &group);
        }
    });
}

/// Each subtopology but the first reads a repartition topic that one or two earlier ones write. Ids are shuffled.
fn random_topology(rng: &mut fastrand::Rng, group: &str, sources: &[Topic]) -> Vec<Subtopology> {
    let mut ids = Vec::from_iter(0..24);
    rng.shuffle(&mut ids);
    let mut sources = Vec::from_iter(sources.iter().map(|topic| topic.name.clone()));
    rng.shuffle(&mut sources);
    let fixed_size = rng.i32(1..=3);
    let mut subtopologies = Vec::<Subtopology>::new();
    for (index, id) in ids.into_iter().take(rng.usize(3..=5)).enumerate() {
        let mut subtopology = reading(&id.to_string(), &[]);
        if index == 0 || rng.bool() {
            subtopology.source_topics.extend(sources.pop());
        }
        for side in ["left", "right"].into_iter().take(rng.usize(1..=2)).filter(|_| index > 0) {
            let name = format!("{group}-{index}-{side}");
            for writer in std::collections::BTreeSet::from([rng.usize(..index), rng.usize(..index)]) {
                subtopologies[writer].repartition_sink_topics.push(name.clone());
            }
            subtopology.repartition_source_topics.push(internal(&name, if rng.u8(..8) == 0 { fixed_size } else { 0 }));
        }
        if rng.bool() {
            let all = |count: usize| (0..).take(count).collect();
            subtopology.copartition_groups.push(CopartitionGroup {
                source_topics: all(subtopology.source_topics.len()),
                repartition_source_topics: all(subtopology.repartition_source_topics.len()),
                ..Default::default()
            });
        }
        if rng.u8(..3) == 0 {
            subtopology.state_changelog_topics.push(internal(&format!("{group}-{index}-changelog"), 0));
        }
        subtopologies.push(subtopology);
    }
    // A join on a foreign key sends its results back to where they came from.
    if rng.bool() {
        let name = format!("{group}-back");
        let writer = rng.usize(1..subtopologies.len());
        subtopologies[writer].repartition_sink_topics.push(name.clone());
        subtopologies[0].repartition_source_topics.push(internal(&name, 0));
        if rng.bool() {
            let joined =
                CopartitionGroup { source_topics: vec![0], repartition_source_topics: vec![0], ..Default::default() };
            subtopologies[0].copartition_groups = vec![joined];
        }
    }
    subtopologies
}

#[test]
fn internal_topics_get_the_sizes_that_apache_kafka_gives_them() {
    compare(|side| {
        let sources = [1, 2, 3].map(|size| side.topic(size, &[]));
        for seed in 0..12 {
            let group = prompt_group(side, &[]);
            run_until_created(side, &group, random_topology(&mut fastrand::Rng::with_seed(seed), &group, &sources));
        }
    });
}
