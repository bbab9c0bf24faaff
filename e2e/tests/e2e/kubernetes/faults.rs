//! Killed processes, and a lost machine.

use kraftd_e2e::eventually;
use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Machine, active_operator, kubectl, text};

use super::{TOPIC, assert_unharmed, dedicated, steady_load};

#[test]
fn acknowledged_records_survive_sigkill_of_a_partition_leader_and_of_the_quorum_leader() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let mut producer = steady_load(&clients);

    let victims: [&dyn Fn() -> i64; 2] = [&|| clients.leader(TOPIC), &|| cluster.quorum_leader()];
    for victim in victims {
        let node = victim();
        let (pod, before) = (cluster.pod(node), cluster.processes());
        Machine::enter(&cluster.host(node)).kill(&cluster, node);
        eventually("the process is started again", || cluster.processes()[&pod] != before[&pod]);
        let container = cluster.get(&format!("pod/{pod}"))["status"]["containerStatuses"][0].take();
        assert_eq!(container["lastState"]["terminated"]["exitCode"], 128 + 9);
        producer.wait_for_more(2_000);
    }
    assert_unharmed(producer, &clients);
    cluster.wait_until_settled();
}

/// The machine is that of the active operator, so its standby must take over to tell of the loss.
#[test]
fn a_machine_that_is_cut_off_shows_as_the_under_replicated_partitions_that_kafka_topics_counts() {
    let cluster = KafkaCluster::start(&dedicated());
    let operator = active_operator();
    let host = text(&operator, "/spec/nodeName");
    let (lost, spared): (Vec<_>, Vec<_>) = (0..3).partition(|&broker| cluster.host(broker) == host);
    let clients = Clients::start_on(&cluster, &cluster.host(spared[0]));
    let producer = steady_load(&clients);
    // A topic that avoids the lost broker shows that the count is of partitions at fault, and not of all.
    clients.topics(&format!("--create --topic spared --replica-assignment {}:{}", spared[0], spared[1]));

    let mut machine = Machine::enter(host);
    machine.cut_off();
    let message = cluster.wait_for("UnderReplicatedPartitions", "True", "BrokerDown");
    assert!(message.starts_with(&format!("6 under-replicated; at fault: broker {};", lost[0])), "{message}");
    assert_ne!(active_operator()["metadata"]["name"], operator["metadata"]["name"]);
    // Until Kubernetes notices, the bootstrap Service still sends new clients to the lost broker.
    cluster.kubectl(&format!("wait pod/{} --for condition=Ready=false --timeout 2m", cluster.pod(lost[0])));
    let listed = clients.topics("--describe --under-replicated-partitions").lines().count();
    assert_eq!((listed, &cluster.status()["partitions"]["underReplicated"]), (6, &6.into()));
    cluster.wait_for("Available", "True", "Available");

    machine.heal();
    cluster.wait_for("UnderReplicatedPartitions", "False", "None");
    assert_eq!(clients.topics("--describe --under-replicated-partitions"), "");
    assert_unharmed(producer, &clients);
    let (name, namespace) = (text(&operator, "/metadata/name"), text(&operator, "/metadata/namespace"));
    eventually("the operator that was cut off has given up its lease", || {
        let last_words = "-o jsonpath={.status.containerStatuses[0]..terminated.message}";
        kraftd_e2e::run(&mut kubectl(&format!("get pod {name} -n {namespace} {last_words}"))).contains("lost the lease")
    });
}
