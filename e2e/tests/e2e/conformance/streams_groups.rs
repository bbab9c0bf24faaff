//! Kafka Streams with `group.protocol=streams`, and Kafka's tool for its groups.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::numbered::Load;
use kraftd_e2e::{Cluster, Process, Signal, apache_kafka, groups, streams, within};
use kraftd_protocol::streams_group_describe_response::{DescribedGroup, TaskIds};
use kraftd_wire::NodeId;

use super::applications::{SLOW, assert_counts_are_exact, counted};
use crate::migration::check;

const GROUP: &str = "digit-counter";
const NODE: NodeId = NodeId(1);

fn with_quick_groups(builder: kraftd_e2e::Builder) -> kraftd_e2e::Builder {
    builder
        .set("group.streams.num.standby.replicas", 1)
        .set("group.streams.min.heartbeat.interval.ms", 500)
        .set("group.streams.heartbeat.interval.ms", 500)
        .set("group.streams.min.session.timeout.ms", 15_000)
        .set("group.streams.session.timeout.ms", 15_000)
}

fn instance(cluster: &Cluster, number: u16) -> Process {
    let mut command = apache_kafka::program("DigitCounter");
    command.args([&cluster.bootstrap(), "numbers", "counts"]).arg(cluster.directory().join(format!("state-{number}")));
    command.arg("group.protocol=streams").arg(format!("replication.factor={}", cluster.brokers().len()));
    // It is only advertised.
    command.arg(format!("application.server=localhost:{number}"));
    Process::spawn(&mut command, &cluster.directory().join(format!("streams-{number}.log")))
}

fn count(lists: &[TaskIds]) -> usize {
    lists.iter().map(|list| list.partitions.len()).sum()
}

/// Waits until the application commits more, and its group is at rest with this many members.
fn carrying_on(cluster: &Cluster, members: usize) -> DescribedGroup {
    let before = counted(cluster);
    within(SLOW, "the application commits more", || counted(cluster) > before + 100);
    within(SLOW, "the group is stable", || {
        let group =
            cluster.connect(groups::coordinator(cluster, GROUP)).call(&streams::describe(GROUP)).groups.remove(0);
        if group.group_state == "Stable" && group.members.len() == members { Ok(group) } else { Err(Box::new(group)) }
    })
}

fn active_tasks(group: &DescribedGroup) -> Vec<(String, Vec<TaskIds>)> {
    let mut members =
        Vec::from_iter(group.members.iter().map(|it| (it.member_id.clone(), it.assignment.active_tasks.clone())));
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members
}

#[test]
fn counts_are_exact_while_the_coordinator_and_an_instance_are_killed() {
    let mut cluster = with_quick_groups(Cluster::of(3, Kraftd, Combined)).set("min.insync.replicas", 2).start();
    for name in ["numbers", "counts"] {
        cluster.create_topic(name, 3, 3, &[]);
    }
    let instances = [1, 2].map(|number| instance(&cluster, number));
    let producer = Load::new(cluster.bootstrap(), "numbers").rate(100).start();
    let group = carrying_on(&cluster, 2);
    assert!(group.members.iter().all(|member| count(&member.assignment.active_tasks) == 3), "{group:?}");
    assert_eq!(group.members.iter().map(|member| count(&member.assignment.standby_tasks)).sum::<usize>(), 3);

    let coordinator = groups::coordinator(&cluster, GROUP);
    cluster.kill(coordinator);
    cluster.start(coordinator);
    carrying_on(&cluster, 2);
    instances[0].signal(Signal::KILL);
    carrying_on(&cluster, 1);
    assert_counts_are_exact(&cluster, &producer.finish());

    let tool = |line: &str| cluster.tool("streams-groups", &Vec::from_iter(line.split(' ')));
    assert!(tool("--list --state Stable").contains(GROUP));
    assert!(tool("--describe --group digit-counter --members --verbose").contains("0:[0,1,2]"));
    assert!(tool("--describe --group digit-counter").contains("numbers"));
    instances[1].signal(Signal::KILL);
    within(SLOW, "the group is empty", || tool("--describe --group digit-counter --state").contains("Empty"));
    tool("--reset-offsets --group digit-counter --all-input-topics --to-earliest --execute");
    assert_eq!(groups::committed(&cluster, GROUP, &cluster.topic("numbers"), 3), [0, 0, 0]);
    assert!(tool("--delete --group digit-counter --delete-all-internal-topics").contains("successful"));
    within(SLOW, "the internal topics are gone", || {
        cluster
            .client()
            .try_metadata()
            .unwrap()
            .topics
            .iter()
            .flat_map(|it| &it.name)
            .all(|name| !name.starts_with(GROUP))
    });
}

#[test]
fn an_application_keeps_its_tasks_and_its_counts_while_its_coordinator_changes_program() {
    let mut cluster = with_quick_groups(Cluster::of(1, ApacheKafka, Combined)).start();
    for name in ["numbers", "counts"] {
        cluster.create_topic(name, 3, 1, &[]);
    }
    let mut instances = vec![instance(&cluster, 1)];
    let producer = Load::new(cluster.bootstrap(), "numbers").rate(100).start();
    carrying_on(&cluster, 1);

    // Each program takes over what the other has assigned, and what it has written for a member that is gone.
    for (number, engine) in (2..).zip([Kraftd, ApacheKafka, Kraftd]) {
        let before = carrying_on(&cluster, instances.len());
        assert!(check(&cluster, NODE).stdout.contains("Nothing stands in the way"));
        cluster.stop(NODE);
        cluster.node_mut(NODE).set_engine(engine);
        cluster.start(NODE);
        assert_eq!(active_tasks(&carrying_on(&cluster, instances.len())), active_tasks(&before));
        if instances.len() == 2 {
            instances.remove(0).signal(Signal::KILL);
            carrying_on(&cluster, 1);
        }
        instances.push(instance(&cluster, number));
    }
    carrying_on(&cluster, 2);
    assert_counts_are_exact(&cluster, &producer.finish());
}

#[test]
fn an_application_keeps_its_tasks_while_its_group_passes_between_brokers_of_both_programs() {
    let nodes = Cluster::of(1, Kraftd, Controller).nodes(1, Kraftd, Broker).nodes(1, ApacheKafka, Broker);
    let mut cluster = with_quick_groups(nodes).set("auto.leader.rebalance.enable", false).start();
    for name in ["numbers", "counts"] {
        cluster.create_topic(name, 3, 2, &[]);
    }
    let _instances = [1, 2].map(|number| instance(&cluster, number));
    let producer = Load::new(cluster.bootstrap(), "numbers").rate(100).start();
    let first = carrying_on(&cluster, 2);
    for _ in 0..2 {
        cluster.wait_until_in_sync(SLOW);
        let coordinator = groups::coordinator(&cluster, GROUP);
        cluster.restart(coordinator);
        assert_eq!(active_tasks(&carrying_on(&cluster, 2)), active_tasks(&first));
        assert_ne!(groups::coordinator(&cluster, GROUP), coordinator);
    }
    assert_counts_are_exact(&cluster, &producer.finish());
}
