//! Faults of a Kubernetes node, caused from a pod on it, and so in the same way on every kind of cluster.

use serde_json::{Value, json};

use super::{KafkaCluster, Namespace, text};
use crate::{attempt, run};

/// The kubelet's port stays open, since the order to heal must get in. The node heals by itself if the test dies.
const CUT_OFF: &str = r#"
while read -r device destination _; do [ "$destination" = 00000000 ] && uplink=$device; done </proc/net/route
(sleep 240; nft delete table inet kraftd-test) </dev/null >/dev/null 2>&1 &
nft -f - <<END
table inet kraftd-test {
  chain arriving { type filter hook prerouting priority -400; iifname "$uplink" tcp dport 10250 accept; iifname "$uplink" drop; }
  chain leaving { type filter hook postrouting priority 400; oifname "$uplink" tcp sport 10250 accept; oifname "$uplink" drop; }
}
END"#;

/// Adding a table that exists does nothing, so this works whether or not the node has healed by itself.
const HEAL: &str = "nft add table inet kraftd-test; nft delete table inet kraftd-test";

/// A root shell on a Kubernetes node.
#[derive(Debug)]
pub struct Machine {
    namespace: Namespace,
    cut_off: bool,
}

impl Machine {
    pub fn enter(host: &str) -> Self {
        let namespace = Namespace::at_level("privileged");
        let spec = json!({"nodeName": host, "hostPID": true, "hostNetwork": true, "terminationGracePeriodSeconds": 1});
        let security = json!({"runAsUser": 0, "capabilities": {"add": ["NET_ADMIN"]}});
        namespace.start_tools("shell", spec, json!({"securityContext": security}));
        Self { namespace, cut_off: false }
    }

    fn shell(&self, script: &str) -> String {
        run(self.namespace.command("exec shell -- sh -ec").arg(script))
    }

    /// Sends SIGKILL to the process of one of the cluster's nodes, which must be on this machine.
    pub fn kill(&self, cluster: &KafkaCluster, node: i64) {
        self.signal(&cluster.get(&format!("pod/{}", cluster.pod(node))), "KILL");
    }

    /// Sends SIGKILL to a pod's process, unless that has just ended.
    pub fn try_kill(&self, pod: &Value) {
        self.with_process(pod, "kill -KILL $pid || true");
    }

    pub fn signal(&self, pod: &Value, signal: &str) {
        self.with_process(pod, &format!("kill -{signal} $pid"));
    }

    /// The file `/proc/PID/status`.
    pub fn process_status(&self, pod: &Value) -> String {
        self.with_process(pod, "grep . /proc/$pid/status")
    }

    /// Runs `script` with `$pid` as the process of a pod on this machine.
    fn with_process(&self, pod: &Value, script: &str) -> String {
        let container = text(pod, "/status/containerStatuses/0/containerID").split_once("://");
        let (_, id) = container.expect("the pod is running");
        self.shell(&format!(
            "pid=$(grep -ls {id} /proc/[0-9]*/cgroup || true); pid=${{pid#/proc/}}; pid=${{pid%%/*}}; {script}"
        ))
    }

    /// Drops all packets to and from the machine and its pods, without a sign to either side.
    pub fn cut_off(&mut self) {
        self.cut_off = true;
        self.shell(CUT_OFF);
    }

    /// Drops what the pod with this address sends to these ports, such as `443, 6443`.
    pub fn block(&mut self, address: &str, ports: &str) {
        self.cut_off = true;
        let rule =
            format!("type filter hook prerouting priority -400; ip saddr {address} tcp dport {{ {ports} }} drop;");
        self.shell(&format!("echo 'table inet kraftd-test {{ chain blocked {{ {rule} }}; }}' | nft -f -"));
    }

    pub fn heal(&mut self) {
        self.shell(HEAL);
        self.cut_off = false;
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if self.cut_off {
            attempt(&mut self.namespace.command("exec shell -- nft delete table inet kraftd-test"), "");
        }
    }
}
