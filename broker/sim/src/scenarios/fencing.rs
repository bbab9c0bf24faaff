//! Telling a dead broker from a live one behind a port that refuses.

use kraftd_protocol::BrokerHeartbeatRequest;
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

use super::{A, B, C, CONTROLLER, SECOND, Stage, TOPIC, plan, play};
use crate::checks::Event;
use crate::network::endpoint;
use crate::plan::{BROKER_PORT, CONTROLLER_PORT, Plan};
use crate::refusals;

fn ports(nodes: &[NodeId], port: u16) -> Vec<Endpoint> {
    nodes.iter().map(|node| endpoint(*node, port)).collect()
}

fn dedicated(seed: u64) -> Plan {
    plan(seed, &[])
}

fn combined(seed: u64) -> Plan {
    Plan { controllers: vec![A, B, C], ..plan(seed, &[]) }
}

impl Stage {
    fn is_fenced(&self, broker: NodeId) -> bool {
        self.image().broker(broker).unwrap().is_fenced()
    }
}

#[test]
fn no_broker_is_fenced_however_long_its_port_refuses() {
    async fn script(stage: Stage) {
        for brokers in [&[A][..], &[B], &[A, B, C]] {
            refusals::inject(&stage.cluster, &ports(brokers, BROKER_PORT), 12 * SECOND).await;
        }
    }
    play(dedicated, script);
    play(combined, script);
}

#[test]
fn no_broker_is_fenced_when_every_port_refuses_for_less_than_a_session() {
    async fn script(stage: Stage) {
        let all = [ports(&[A, B, C], BROKER_PORT), ports(&stage.cluster.plan.controllers, CONTROLLER_PORT)].concat();
        refusals::inject(&stage.cluster, &all, 4 * SECOND).await;
    }
    play(dedicated, script);
    play(combined, script);
}

#[test]
fn a_new_controller_fences_no_live_broker_whose_port_refuses() {
    async fn script(stage: Stage) {
        let former = stage.quorum_leader();
        let both = [endpoint(former, BROKER_PORT), endpoint(former, CONTROLLER_PORT)];
        refusals::inject(&stage.cluster, &both, 6 * SECOND).await;
        assert_ne!(stage.quorum_leader(), former);
    }
    play(combined, script);
}

#[test]
fn a_port_that_refuses_the_quorums_leader_starts_no_election() {
    async fn script(stage: Stage) {
        let follower = [A, B, C].into_iter().find(|id| *id != stage.quorum_leader()).unwrap();
        let elections = stage.count(Event::QuorumElection);
        refusals::inject(&stage.cluster, &ports(&[follower], CONTROLLER_PORT), 12 * SECOND).await;
        assert_eq!(stage.count(Event::QuorumElection), elections);
    }
    play(combined, script);
}

/// A twentieth of the nine seconds that Apache Kafka takes.
#[test]
fn a_killed_broker_is_fenced_within_450_ms_also_if_it_led_the_quorum() {
    async fn script(stage: Stage) {
        stage.sleep(2 * SECOND).await;
        let victim = Some(stage.quorum_leader()).filter(|id| *id != CONTROLLER).unwrap_or(A);
        let killed_at = stage.elapsed();
        stage.kill(victim);
        stage.until("it is fenced", || stage.is_fenced(victim)).await;
        assert!(stage.elapsed() - killed_at < SECOND * 9 / 20, "it took {:?}", stage.elapsed() - killed_at);
    }
    play(dedicated, script);
    play(combined, script);
}

#[test]
fn a_dead_brokers_late_heartbeat_leaves_it_fenced() {
    async fn script(stage: Stage) {
        stage.sleep(2 * SECOND).await;
        let broker = stage.cluster.machines[&A].node().unwrap().broker().unwrap();
        let late = BrokerHeartbeatRequest {
            broker_id: A,
            broker_epoch: *broker.signals.epoch.get(),
            current_metadata_offset: broker.signals.applied.get().offset,
            ..Default::default()
        };
        drop(broker);
        stage.kill(A);
        stage.until_leading(TOPIC, B).await;
        let answer = stage.call_controller(CONTROLLER, &late, 1).await.unwrap();
        assert_eq!((answer.error_code, answer.is_caught_up, answer.is_fenced), (ErrorCode::NONE, true, true));
    }
    play(dedicated, script);
}
