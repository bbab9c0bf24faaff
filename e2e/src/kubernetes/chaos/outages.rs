//! Faults of the operator and of the machines, which last until they are healed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kubernetes::{Machine, OPERATOR_NAMESPACE, active_operator, items, kubectl, output, parse, text};
use crate::{Process, Scratch, run};

const ZONE: &str = "topology.kubernetes.io/zone";

/// What the operator is cut off from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    ApiServer,
    Nodes,
}

enum Outage {
    OperatorCutOff { from: Peer, host: String },
    MachineCutOff { host: String, has_every_operator: bool },
    Drain { host: String, _kubectl: Process },
    NoZone { host: String },
}

/// The outages in force. They end with this.
pub struct Outages {
    zones: BTreeMap<String, String>,
    machines: BTreeMap<String, Machine>,
    current: Vec<Outage>,
    logs: Scratch,
}

fn operators() -> Vec<Value> {
    let pods = items(parse(&run(&mut kubectl(&format!("get pods -n {OPERATOR_NAMESPACE} -o json")))));
    pods.into_iter().filter(|pod| pod["status"]["podIP"].is_string()).collect()
}

impl Outages {
    pub fn new() -> Self {
        let zone = |node: &Value| {
            let zone = node["metadata"]["labels"][ZONE].as_str().expect("each machine has a zone");
            (text(node, "/metadata/name").to_owned(), zone.to_owned())
        };
        let zones: BTreeMap<_, _> = items(parse(&run(&mut kubectl("get nodes -o json")))).iter().map(zone).collect();
        let machines = zones.keys().map(|host| (host.clone(), Machine::enter(host))).collect();
        Self { zones, machines, current: Vec::new(), logs: Scratch::create() }
    }

    pub fn hosts(&self) -> Vec<String> {
        self.zones.keys().cloned().collect()
    }

    fn machine(&mut self, host: &str) -> &mut Machine {
        self.machines.get_mut(host).expect("each machine has a shell")
    }

    pub fn is_calm(&self) -> bool {
        self.current.is_empty()
    }

    pub fn cuts_off_operator(&self) -> bool {
        self.current.iter().any(|it| matches!(it, Outage::OperatorCutOff { .. } | Outage::MachineCutOff { .. }))
    }

    /// Whether no operator may be able to write a status.
    pub fn silences_operator(&self) -> bool {
        self.current.iter().any(|outage| {
            matches!(
                outage,
                Outage::OperatorCutOff { from: Peer::ApiServer, .. }
                    | Outage::MachineCutOff { has_every_operator: true, .. }
            )
        })
    }

    /// With SIGKILL, so that it cannot give up its lease.
    pub fn kill_operator(&mut self) {
        let pod = active_operator();
        self.machine(text(&pod, "/spec/nodeName")).try_kill(&pod);
    }

    pub fn cut_off_operator(&mut self, from: Peer, standby_too: bool) {
        let ports = match from {
            Peer::ApiServer => "443, 6443",
            Peer::Nodes => "9090, 9091, 9404",
        };
        for pod in if standby_too { operators() } else { vec![active_operator()] } {
            let host = text(&pod, "/spec/nodeName").to_owned();
            self.machine(&host).block(text(&pod, "/status/podIP"), ports);
            self.current.push(Outage::OperatorCutOff { from, host });
        }
    }

    pub fn cut_off_machine(&mut self, host: String) {
        let has_every_operator = operators().iter().all(|pod| pod["spec"]["nodeName"] == *host);
        self.machine(&host).cut_off();
        self.current.push(Outage::MachineCutOff { host, has_every_operator });
    }

    /// The shell on the machine stays.
    pub fn drain(&mut self, host: String) {
        let mut drain = kubectl(&format!("drain {host} --force --delete-emptydir-data"));
        let drain = drain.arg("--pod-selector=app.kubernetes.io/name in (kraftd, kraftd-operator)");
        self.current.push(Outage::Drain { _kubectl: Process::spawn(drain, &self.logs.path().join("drain.log")), host });
    }

    pub fn remove_zone(&mut self, host: String) {
        run(&mut kubectl(&format!("label node {host} {ZONE}-")));
        self.current.push(Outage::NoZone { host });
    }

    pub fn heal(&mut self) {
        while let Some(outage) = self.current.pop() {
            match outage {
                Outage::OperatorCutOff { host, .. } | Outage::MachineCutOff { host, .. } => self.machine(&host).heal(),
                Outage::Drain { host, _kubectl: drain } => {
                    drop(drain);
                    output(&mut kubectl(&format!("uncordon {host}")));
                }
                Outage::NoZone { host } => {
                    output(&mut kubectl(&format!("label node {host} {ZONE}={}", self.zones[&host])));
                }
            }
        }
    }

    /// The kubelet waits ever longer to restart a process that keeps ending, and so would slow each later step.
    pub fn replace_worn_operators(&self) {
        for pod in operators() {
            if pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0) {
                let name = text(&pod, "/metadata/name");
                output(&mut kubectl(&format!("delete pod {name} -n {OPERATOR_NAMESPACE} --wait=false")));
            }
        }
    }
}

impl Drop for Outages {
    fn drop(&mut self) {
        self.heal();
    }
}
