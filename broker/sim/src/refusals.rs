//! Brokers' ports that refuse while nothing else is wrong, so that any fencing is theirs to answer for.

use std::time::Duration;

use kraftd_wire::Endpoint;
use tracing::info;

use crate::balancers::some_broker_ports;
use crate::checks::{Event, Invariant};
use crate::cluster::Cluster;

/// For the controllers to reach every port beforehand, and for a fencing to show afterwards.
const SETTLING: Duration = Duration::from_millis(1200);

/// In one run of four, before the other faults begin.
pub async fn perhaps_inject(cluster: &Cluster) {
    let mut rng = cluster.executor.rng();
    if rng.u8(..4) == 0 {
        let ports = some_broker_ports(&cluster.plan, &mut rng);
        inject(cluster, &ports, Duration::from_millis(rng.u64(100..3000))).await;
    }
}

pub async fn inject(cluster: &Cluster, ports: &[Endpoint], duration: Duration) {
    let fencings = || cluster.findings.reached().count(Event::BrokerFenced);
    cluster.executor.sleep(SETTLING).await;
    let before = fencings();
    info!("Fault for {duration:?}: {ports:?} refuse");
    cluster.findings.reach(Event::PortRefused);
    cluster.network.balancers.refuse(ports, &cluster.executor, duration).await;
    cluster.executor.sleep(SETTLING).await;
    if fencings() != before {
        let detail = format!("{} live brokers were fenced while {ports:?} refused", fencings() - before);
        cluster.findings.violate(Invariant::RefusalFencesNoLiveBroker, detail);
    }
}
