//! Automatic leader balance, on two brokers of each engine.

use kraftd_e2e::{Cluster, Engine, Roles, eventually};
use kraftd_wire::NodeId;

const PREFERRED: NodeId = NodeId(2);
const OTHER: NodeId = NodeId(1);

#[test]
fn a_preferred_leader_that_returns_is_given_its_partition_back() {
    for engine in [Engine::ApacheKafka, Engine::Kraftd] {
        let mut cluster = Cluster::of(1, engine, Roles::Combined)
            .nodes(1, engine, Roles::Broker)
            .set("auto.leader.rebalance.enable", true)
            .set("leader.imbalance.check.interval.seconds", 1)
            .start();
        let topic = cluster.create_topic_on("t", &[&[PREFERRED.0, OTHER.0]], &[]);
        cluster.stop(PREFERRED);
        cluster.write(&topic, 0, &["a"]);
        assert_eq!(cluster.leader(&topic, 0), OTHER, "{engine:?}");
        cluster.start(PREFERRED);
        eventually("the preferred replica leads", || cluster.leader(&topic, 0) == PREFERRED);
        assert_eq!(cluster.read(&topic, 0), ["a"], "{engine:?}");
    }
}
