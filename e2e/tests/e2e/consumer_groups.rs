//! Consumer groups with real clients and tools, and through the death of their coordinator.

use std::collections::BTreeSet;
use std::process::Command;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Batch, Cluster, Process, Signal, Topic, apache_kafka, attempt, eventually, groups, run};
use kraftd_protocol::consumer_group_describe_response::DescribedGroup;
use kraftd_protocol::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    ListGroupsRequest,
};
use kraftd_wire::{ErrorCode, NodeId};

const GROUP: &str = "readers";
const PARTITIONS: i32 = 4;

/// Writes the same number of records to every partition.
struct Feed {
    topic: Topic,
    written: Vec<String>,
}

impl Feed {
    fn new(cluster: &Cluster) -> Self {
        let replicas = cluster.brokers().len().try_into().unwrap();
        Self { topic: cluster.create_topic("events", PARTITIONS, replicas, &[]), written: Vec::new() }
    }

    fn write(&mut self, cluster: &Cluster) {
        for partition in 0..PARTITIONS {
            let values: Vec<_> = (0..5).map(|index| format!("record-{}", self.written.len() + index)).collect();
            cluster.write(&self.topic, partition, &values);
            self.written.extend(values);
        }
    }

    #[track_caller]
    fn write_and_wait_for_commits(&mut self, cluster: &Cluster) {
        self.write(cluster);
        let end = self.written.len() as i64 / i64::from(PARTITIONS);
        eventually("the group has committed every record", || {
            groups::committed(cluster, GROUP, &self.topic, PARTITIONS) == [end; PARTITIONS as usize]
        });
    }

    #[track_caller]
    fn assert_read_once(&self, outputs: &[String]) {
        let lines = outputs.iter().flat_map(|output| output.lines());
        let mut read: Vec<_> = lines.filter(|line| line.starts_with("record-")).collect();
        let mut written = self.written.clone();
        read.sort_unstable();
        written.sort_unstable();
        assert_eq!(read, written);
    }
}

fn java_consumer(cluster: &Cluster, name: &str, selection: [&str; 2], settings: &[&str]) -> Process {
    let mut command = apache_kafka::tool("console-consumer");
    command.args(["--bootstrap-server", &cluster.bootstrap(), "--group", GROUP, "--from-beginning"]).args(selection);
    for setting in settings.iter().chain(&["auto.commit.interval.ms=100"]) {
        command.args(["--command-property", setting]);
    }
    Process::spawn_with_errors_apart(&mut command, &cluster.directory().join(format!("{name}.log")))
}

fn describe_consumer_group(cluster: &Cluster, group: &str) -> DescribedGroup {
    let request = ConsumerGroupDescribeRequest { group_ids: vec![group.to_owned()], ..Default::default() };
    cluster.connect(groups::coordinator(cluster, group)).call(&request).groups.remove(0)
}

#[track_caller]
fn wait_for_classic_members(cluster: &Cluster, count: usize) {
    let request = DescribeGroupsRequest { groups: vec![GROUP.to_owned()], ..Default::default() };
    eventually(&format!("the classic group is stable with {count} members"), || {
        let group = cluster.connect(groups::coordinator(cluster, GROUP)).call(&request).groups.remove(0);
        group.group_state == "Stable" && group.members.len() == count
    });
}

#[test]
fn java_consumers_change_a_groups_protocol_and_back_and_read_each_record_once_although_the_coordinator_dies() {
    let mut cluster = Cluster::of(3, Kraftd, Combined)
        .set("group.consumer.min.heartbeat.interval.ms", 200)
        .set("group.consumer.heartbeat.interval.ms", 200)
        .start();
    let mut feed = Feed::new(&cluster);
    let cooperative = "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor";
    let classic =
        java_consumer(&cluster, "classic", ["--topic", "events"], &[cooperative, "heartbeat.interval.ms=200"]);
    feed.write_and_wait_for_commits(&cluster);

    let modern = java_consumer(&cluster, "modern", ["--topic", "events"], &["group.protocol=consumer"]);
    let shared = eventually("the two share the partitions", || {
        Some(describe_consumer_group(&cluster, GROUP))
            .filter(|group| group.group_state == "Stable" && group.members.len() == 2)
    });
    assert!(shared.members.iter().all(|member| member.assignment.topic_partitions[0].partitions.len() == 2));
    feed.write_and_wait_for_commits(&cluster);

    cluster.kill(groups::coordinator(&cluster, GROUP));
    feed.write_and_wait_for_commits(&cluster);
    assert_eq!(describe_consumer_group(&cluster, GROUP), shared, "the new coordinator carries on without a rebalance");

    modern.signal(Signal::TERM);
    modern.wait();
    wait_for_classic_members(&cluster, 1);
    feed.write_and_wait_for_commits(&cluster);
    feed.assert_read_once(&[classic.output(), modern.output()]);
}

#[test]
fn kcat_shares_a_topic_and_resumes_where_its_group_has_committed() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let mut feed = Feed::new(&cluster);
    let kcat = |flags: &[&str]| {
        let mut command = Command::new("kcat");
        command.args(["-b", &cluster.bootstrap(), "-q", "-u", "-X", "auto.offset.reset=earliest"]);
        command
            .args(["-X", "heartbeat.interval.ms=200", "-X", "fetch.wait.max.ms=50"])
            .args(flags)
            .args(["-G", GROUP, "events"]);
        command
    };
    let members = ["first.log", "second.log"].map(|log| Process::spawn(&mut kcat(&[]), &cluster.directory().join(log)));
    wait_for_classic_members(&cluster, 2);
    feed.write_and_wait_for_commits(&cluster);
    let mut outputs = Vec::new();
    for member in members {
        member.signal(Signal::TERM);
        member.wait();
        assert!(member.output().contains("record-"), "each member has partitions");
        outputs.push(member.output());
    }
    feed.write(&cluster);
    outputs.push(run(&mut kcat(&["-e"])));
    feed.assert_read_once(&outputs);
}

#[test]
fn acknowledged_offsets_and_members_survive_the_death_of_one_coordinator_after_another() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).set("min.insync.replicas", 2).start();
    let topic = cluster.create_topic("events", 1, 3, &[]);
    let member = eventually("a member joins", || {
        let joined = cluster.connect(groups::coordinator(&cluster, GROUP)).call_at(3, &groups::join(GROUP, &topic));
        joined.error_code.into_result().map(|()| joined)
    });
    let synced = cluster.connect(groups::coordinator(&cluster, GROUP)).call(&groups::sync(GROUP, &member, "mine"));
    assert_eq!(synced.error_code, ErrorCode::NONE);
    for offset in 1..=3 {
        let mut commit = groups::commit(GROUP, &topic, 0, offset);
        (commit.member_id, commit.generation_id_or_member_epoch) = (member.member_id.clone(), member.generation_id);
        let coordinator = eventually("the commit is acknowledged", || {
            let coordinator = groups::coordinator(&cluster, GROUP);
            cluster.connect(coordinator).call(&commit).topics[0].partitions[0]
                .error_code
                .into_result()
                .map(|()| coordinator)
        });
        cluster.kill(coordinator);
        assert_eq!(groups::committed(&cluster, GROUP, &topic, 1), [offset]);
        cluster.start(coordinator);
        let offsets_topic = cluster.topic("__consumer_offsets");
        (0..3).for_each(|partition| cluster.wait_for_isr(&offsets_topic, partition, &cluster.brokers()));
    }
}

#[test]
fn a_commit_that_too_few_replicas_have_fails_and_is_not_shown() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).set("min.insync.replicas", 3).start();
    let topic = cluster.create_topic("events", 1, 3, &[]);
    let coordinator = groups::coordinator(&cluster, GROUP);
    let commit = |cluster: &Cluster, id, offset| {
        cluster.connect(id).call(&groups::commit(GROUP, &topic, 0, offset)).topics[0].partitions[0].error_code
    };
    eventually("a commit is acknowledged", || commit(&cluster, coordinator, 1).into_result());
    let other = cluster.brokers().into_iter().find(|id| *id != coordinator).unwrap();
    assert_eq!(
        eventually("the topic is known", || Some(commit(&cluster, other, 2))
            .filter(|code| *code != ErrorCode::UNKNOWN_TOPIC_ID)),
        ErrorCode::NOT_COORDINATOR
    );

    cluster.stop(other);
    assert_eq!(commit(&cluster, coordinator, 3), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(groups::committed(&cluster, GROUP, &topic, 1), [1]);
    cluster.start(other);
    eventually("commits work again", || commit(&cluster, groups::coordinator(&cluster, GROUP), 4).into_result());
}

#[test]
fn the_consumer_groups_tool_shows_lag_and_resets_to_a_time() {
    // 2026-01-01T00:00:00Z.
    const NEW_YEAR_MS: i64 = 1_767_225_600_000;
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("events", 1, 1, &[("retention.ms", "-1")]);
    let times = [-2000, -1000, 1000, 2000, 3000].map(|delta| NEW_YEAR_MS + delta);
    cluster.write_batch(&topic, 0, &Batch::of(["a", "b", "c", "d", "e"]).times(times));
    cluster.connect(groups::coordinator(&cluster, GROUP)).call(&groups::commit(GROUP, &topic, 0, 4));

    let described = cluster.tool("consumer-groups", &["--describe", "--all-groups"]);
    let row = described.lines().find(|line| line.starts_with(GROUP)).expect(&described);
    assert_eq!(
        row.split_whitespace().take(6).collect::<Vec<_>>(),
        [GROUP, "events", "0", "4", "5", "1"],
        "{described}"
    );

    let reset = ["--reset-offsets", "--group", GROUP, "--topic", "events", "--to-datetime", "2026-01-01T00:00:00.000Z"];
    cluster.tool("consumer-groups", &[&reset[..], &["--execute"]].concat());
    assert_eq!(groups::committed(&cluster, GROUP, &topic, 1), [2]);
}

/// Leaves a record of every kind, and every order of tombstones, in groups whose names start with `prefix`.
fn populate(cluster: &Cluster, prefix: &str, topic: &Topic) {
    let [classic, mixed, downgraded, deleted] = KINDS.map(|kind| format!("{prefix}-{kind}"));
    let mut client = cluster.client();
    for group in [&classic, &mixed, &downgraded, &deleted] {
        groups::coordinator(cluster, group);
        assert_eq!(
            client.call(&groups::commit(group, topic, 0, 42)).topics[0].partitions[0].error_code,
            ErrorCode::NONE
        );
    }
    for group in [&classic, &mixed, &downgraded] {
        let member = client.call_at(3, &groups::join(group, topic));
        client.call(&groups::sync(group, &member, [0, 0, 0, 0, 0, 0, 255, 255, 255, 255].as_slice()));
    }
    let mut beat =
        |request| assert_eq!(client.call::<ConsumerGroupHeartbeatRequest>(&request).error_code, ErrorCode::NONE);
    for group in [&mixed, &downgraded, &deleted] {
        let (instance_id, subscribed_topic_regex) = (Some("instance".to_owned()), Some("ev.*".to_owned()));
        let join = ConsumerGroupHeartbeatRequest {
            instance_id,
            subscribed_topic_regex,
            ..groups::consumer_join(group, "old", topic)
        };
        beat(join.clone());
        beat(ConsumerGroupHeartbeatRequest { member_epoch: -2, ..join.clone() });
        beat(ConsumerGroupHeartbeatRequest { member_id: "new".to_owned(), ..join });
    }
    beat(groups::consumer_heartbeat(&downgraded, "new", -1));
    beat(groups::consumer_heartbeat(&deleted, "new", -1));
    let deleted = client.call(&DeleteGroupsRequest { groups_names: vec![deleted], ..Default::default() });
    assert_eq!(deleted.results[0].error_code, ErrorCode::NONE);
}

const KINDS: [&str; 4] = ["classic", "mixed", "downgraded", "deleted"];

/// What lasts of the groups that [`populate`] has made.
fn survey(cluster: &Cluster, prefix: &str, topic: &Topic) -> String {
    let names = KINDS.map(|kind| format!("{prefix}-{kind}"));
    let offsets = names.each_ref().map(|group| groups::committed(cluster, group, topic, 1));
    let mut members = describe_consumer_group(cluster, &names[1]).members;
    members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    assert_eq!(members.len(), 2);
    let classic =
        cluster.client().call(&DescribeGroupsRequest { groups: vec![names[0].clone()], ..Default::default() });
    let listed = eventually("every shard is loaded", || {
        Some(cluster.client().call(&ListGroupsRequest::default())).filter(|listed| listed.error_code.is_ok())
    });
    let listed = listed.groups.into_iter().filter(|group| names.contains(&group.group_id));
    let types: BTreeSet<_> = listed.map(|group| (group.group_id, group.group_type)).collect();
    assert_eq!((types.len(), &offsets), (3, &[vec![42], vec![42], vec![42], vec![-1]]), "{types:?}");
    format!("{types:?}\n{members:?}\n{classic:?}")
}

#[test]
fn apache_kafka_and_kraftd_load_each_others_groups() {
    let node = NodeId(1);
    let mut cluster = Cluster::of(1, Kraftd, Combined)
        .set("group.consumer.max.session.timeout.ms", 600_000)
        .set("group.consumer.session.timeout.ms", 600_000)
        .start();
    let topic = cluster.create_topic("events", 2, 1, &[]);
    for (prefix, successor) in [("ours", ApacheKafka), ("theirs", Kraftd)] {
        populate(&cluster, prefix, &topic);
        let before = survey(&cluster, prefix, &topic);
        cluster.stop(node);
        if successor == ApacheKafka {
            assert_dump_log_decodes_every_record(&cluster, node);
        }
        cluster.node_mut(node).set_engine(successor);
        cluster.start(node);
        assert_eq!(survey(&cluster, prefix, &topic), before);
    }
}

fn assert_dump_log_decodes_every_record(cluster: &Cluster, node: NodeId) {
    let segments = (0..3).flat_map(|partition| cluster.node(node).segments("__consumer_offsets", partition));
    let files: Vec<_> = segments.map(|path| path.display().to_string()).collect();
    let dump = attempt(apache_kafka::tool("dump-log").args(["--offsets-decoder", "--files", &files.join(",")]), "");
    assert!(dump.status.success() && dump.stderr.is_empty() && !dump.stdout.contains("Error"), "{dump:?}");
    for record_type in [1, 2, 3, 5, 6, 7, 8, 16] {
        assert!(dump.stdout.contains(&format!(r#"key: {{"type":"{record_type}""#)), "{record_type}: {}", dump.stdout);
    }
    assert!(dump.stdout.contains(r#""offset":42,"leaderEpoch":0,"metadata":"note""#), "{}", dump.stdout);
}
