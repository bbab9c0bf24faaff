//! Share groups with the Java client and Kafka's tools: on kraftd, beside Apache Kafka, and from one to the other.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::requests::EARLIEST;
use kraftd_e2e::share::{self, ACCEPT, REJECT, Session};
use kraftd_e2e::{Builder, Cluster, Process, Topic, apache_kafka, eventually};
use kraftd_wire::{ErrorCode, NodeId, Offset};

const GROUP: &str = "workers";
const LETTERS: &str = "dlq.workers";
const STATE: &str = "__share_group_state";
const NODE: NodeId = NodeId(1);

fn quick(builder: Builder) -> Builder {
    builder
        .set("group.share.min.heartbeat.interval.ms", 300)
        .set("group.share.heartbeat.interval.ms", 300)
        .set("group.share.min.record.lock.duration.ms", 1000)
        .set("errors.deadletterqueue.auto.create.topics.enable", true)
        .set("share.coordinator.state.topic.num.partitions", 1)
}

#[track_caller]
fn reach(cluster: &Cluster, expected: &[(i64, i64)]) {
    eventually(&format!("the starts and lags are {expected:?}"), || {
        let found = share::standing(cluster, GROUP);
        if found == expected { Ok(()) } else { Err(found) }
    });
}

fn configure(cluster: &Cluster) {
    let settings = [
        ("share.auto.offset.reset", "earliest"),
        ("share.delivery.count.limit", "3"),
        ("errors.deadletterqueue.topic.name", LETTERS),
        ("errors.deadletterqueue.copy.record.enable", "true"),
    ];
    share::configure(cluster, GROUP, &settings);
}

/// Two Java consumers work through both partitions of `topic`. Then Kafka's tool shows, resets and deletes the group.
fn work_through(cluster: &Cluster, topic: &Topic) {
    let mut expected = Vec::new();
    for partition in 0..2 {
        let good = Vec::from_iter((0..97).map(|number| format!("good-{partition}-{number}")));
        let [bad, poison, slow] = ["bad", "poison", "slow"].map(|kind| format!("{kind}-{partition}"));
        cluster.write(topic, partition, &good[..50]);
        cluster.write(topic, partition, &[&bad, &poison, &slow]);
        cluster.write(topic, partition, &good[50..]);
        expected.extend(good.iter().map(|value| format!("ACCEPT {value} 1")));
        expected.extend((1..=3).map(|count| format!("RELEASE {poison} {count}")));
        expected.extend([format!("REJECT {bad} 1"), format!("RENEW {slow} 1"), format!("ACCEPT {slow} 1")]);
    }
    let workers = ["batch_optimized", "record_limit"].map(|mode| {
        let mut command = apache_kafka::program("ShareWorker");
        command.args([&cluster.bootstrap(), GROUP, &topic.name, mode]);
        Process::spawn_with_errors_apart(&mut command, &cluster.directory().join(format!("{mode}.log")))
    });
    // Apache Kafka may lead the second, and stores a start that has moved only with the next acknowledgement.
    eventually("every record is finished", || matches!(share::standing(cluster, GROUP)[..], [(100, 0), (51.., 0)]));
    let mut printed = Vec::new();
    for worker in workers {
        worker.write_input("stop\n");
        assert!(worker.wait().success(), "{}", worker.output());
        printed.extend(worker.output().lines().map(str::to_owned));
    }
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
    let mut letters = cluster.read(&cluster.topic(LETTERS), 0);
    letters.sort();
    assert_eq!(letters, ["bad-0", "bad-1", "poison-0", "poison-1"]);

    let tool = |line: &str| cluster.tool("share-groups", &Vec::from_iter(line.split(' ').chain(["--group", GROUP])));
    let described = tool("--describe");
    assert!(described.lines().any(|line| line.split_whitespace().any(|word| word == "100")), "{described}");
    tool(&format!("--reset-offsets --topic {} --to-earliest --execute", topic.name));
    reach(cluster, &[(0, 100), (0, 100)]);
    assert_eq!(Session::new(cluster, GROUP, 1, topic).take(100)[0], (0, 1));
    assert!(tool("--delete").contains("successful"));
    assert_eq!(share::standing(cluster, GROUP), []);
}

#[test]
fn java_consumers_work_through_a_topic_and_kafkas_tool_administers_their_group() {
    let cluster = quick(Cluster::of(1, Kraftd, Combined)).start();
    configure(&cluster);
    work_through(&cluster, &cluster.create_topic("jobs", 2, 1, &[]));
}

#[test]
fn a_lock_runs_out_and_pruned_state_outlasts_a_kill() {
    let mut cluster =
        quick(Cluster::of(1, Kraftd, Combined)).set("share.coordinator.state.topic.prune.interval.ms", 100).start();
    share::configure(&cluster, GROUP, &[("share.record.lock.duration.ms", "1000")]);
    let topic = cluster.create_topic("jobs", 1, 1, &[]);
    cluster.write(&topic, 0, &["a"]);
    share::start_at(&cluster, GROUP, &topic, 0);
    let mut slow = Session::new(&cluster, GROUP, 1, &topic);
    assert_eq!(slow.take(1), [(0, 1)]);
    let mut other = Session::new(&cluster, GROUP, 2, &topic);
    assert_eq!(other.take(1), [(0, 2)]);
    assert_eq!(slow.say(&[(0, 0, &[ACCEPT])]), ErrorCode::INVALID_RECORD_STATE);
    assert_eq!(other.take(1), [(0, 3)]);

    let state = cluster.topic(STATE);
    eventually("the state's log is pruned", || cluster.offset(&state, 0, EARLIEST) > Offset(0));
    cluster.kill(NODE);
    cluster.start(NODE);
    assert!(Session::new(&cluster, GROUP, 3, &topic).take(1)[0].1 >= 3);
}

#[test]
fn a_cluster_at_level_0_refuses_share_groups_until_the_feature_is_raised_and_level_1_has_no_dead_letters() {
    let cluster = quick(Cluster::of(1, Kraftd, Combined)).format_with(["--feature", "share.version=0"]).start();
    configure(&cluster);
    let topic = cluster.create_topic("jobs", 1, 1, &[]);
    let refused = cluster.client().call(&share::join(GROUP, "a", &topic));
    assert_eq!(refused.error_code, ErrorCode::UNSUPPORTED_VERSION);
    assert!(refused.error_message.is_some_and(|message| message.contains("share.version")));

    cluster.tool("features", &["upgrade", "--feature", "share.version=1"]);
    share::start_at(&cluster, GROUP, &topic, 0);
    cluster.write(&topic, 0, &["bad"]);
    let mut member = Session::new(&cluster, GROUP, 1, &topic);
    member.take(1);
    assert_eq!(member.say(&[(0, 0, &[REJECT])]), ErrorCode::NONE);
    reach(&cluster, &[(1, 0)]);
    assert!(cluster.client().try_metadata().unwrap().topics.iter().all(|it| it.name.as_deref() != Some(LETTERS)));
}

mod long {
    use kraftd_e2e::Engine::{self, ApacheKafka};
    use kraftd_e2e::Roles::Broker;
    use kraftd_e2e::share::RELEASE;

    use super::*;

    /// Each program leads a partition. One coordinates the group, and the other its state.
    fn mixed(groups_on: i32, state_on: i32) {
        let cluster = quick(Cluster::of(1, Kraftd, Combined).nodes(1, ApacheKafka, Broker)).start();
        cluster.create_topic_on("__consumer_offsets", &[&[groups_on]], &[("cleanup.policy", "compact")]);
        cluster.create_topic_on(STATE, &[&[state_on]], &[]);
        configure(&cluster);
        work_through(&cluster, &cluster.create_topic_on("jobs", &[&[1], &[2]], &[]));
    }

    #[test]
    fn kraftd_coordinates_the_group_and_apache_kafka_its_state() {
        mixed(1, 2);
    }

    #[test]
    fn apache_kafka_coordinates_the_group_and_kraftd_its_state() {
        mixed(2, 1);
    }

    fn change_to(cluster: &mut Cluster, engine: Engine) {
        cluster.stop(NODE);
        cluster.node_mut(NODE).set_engine(engine);
        cluster.start(NODE);
    }

    #[test]
    fn members_counts_and_finished_records_pass_from_one_program_to_the_other_and_back() {
        let builder = quick(Cluster::of(1, ApacheKafka, Combined)).set("group.share.delivery.count.limit", 10);
        let mut cluster = builder.set("share.coordinator.state.topic.prune.interval.ms", 100).start();
        let topic = cluster.create_topic("jobs", 1, 1, &[]);
        share::start_at(&cluster, GROUP, &topic, 0);
        cluster.write(&topic, 0, &["released"]);
        let mut epoch = 0;
        for (turn, next) in (1..).zip([Kraftd, ApacheKafka, Kraftd, ApacheKafka]) {
            let mut coordinator = cluster.connect(share::coordinator(&cluster, GROUP));
            let request =
                kraftd_protocol::ShareGroupHeartbeatRequest { member_epoch: epoch, ..share::join(GROUP, "a", &topic) };
            let answer = coordinator.call(&request);
            assert!(answer.assignment.as_ref().is_some_and(|it| it.topic_partitions.len() == 1), "{answer:?}");
            epoch = answer.member_epoch;

            let offset = cluster.write(&topic, 0, &["accepted"]).0;
            let mut member = Session::new(&cluster, GROUP, turn as u128, &topic);
            assert_eq!(member.take(2), [(0, turn), (offset, 1)]);
            assert_eq!(member.say(&[(0, 0, &[RELEASE]), (offset, offset, &[ACCEPT])]), ErrorCode::NONE);
            reach(&cluster, &[(0, 1)]);
            if next == ApacheKafka {
                let state = cluster.topic(STATE);
                eventually("kraftd has pruned", || cluster.offset(&state, 0, EARLIEST) > Offset(0));
            }
            change_to(&mut cluster, next);
        }
        cluster.connect(share::coordinator(&cluster, GROUP)).call(&share::heartbeat(GROUP, "a", -1));
        change_to(&mut cluster, Kraftd);
        assert!(cluster.tool("share-groups", &["--delete", "--group", GROUP]).contains("successful"));
        change_to(&mut cluster, ApacheKafka);
        let described = cluster.connect(share::coordinator(&cluster, GROUP)).call(&share::describe(GROUP));
        assert_eq!(described.groups[0].error_code, ErrorCode::GROUP_ID_NOT_FOUND);
    }
}
