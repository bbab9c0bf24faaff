//! Clusters of real processes on loopback, each node kraftd or Apache Kafka.

mod builder;
mod node;
mod topics;

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;

use kraftd_wire::NodeId;
use rustix::process::Signal;

use crate::{Client, Scratch, apache_kafka, eventually};

pub use builder::Builder;
pub use node::{Engine, Node, Roles};
pub use topics::Topic;

/// A cluster. Dropping it kills its nodes, and fails the test if one had ended by itself.
#[derive(Debug)]
pub struct Cluster {
    nodes: BTreeMap<NodeId, Node>,
    id: String,
    /// Last, so that it is dropped after the processes that write to it.
    scratch: Scratch,
}

impl Cluster {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A builder that has `count` nodes already.
    pub fn of(count: usize, engine: Engine, roles: Roles) -> Builder {
        Self::builder().nodes(count, engine, roles)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The directory of the nodes' files, in which a test may put its own.
    pub fn directory(&self) -> &Path {
        self.scratch.path()
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Every broker's address, as `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.brokers().iter().map(|&id| self.node(id).endpoint().to_string()).collect::<Vec<_>>().join(",")
    }

    pub fn brokers(&self) -> Vec<NodeId> {
        self.nodes.values().filter(|node| node.roles().has_broker()).map(Node::id).collect()
    }

    pub fn controllers(&self) -> Vec<NodeId> {
        self.nodes.values().filter(|node| node.roles().has_controller()).map(Node::id).collect()
    }

    #[track_caller]
    pub fn node(&self, id: NodeId) -> &Node {
        self.nodes.get(&id).unwrap_or_else(|| panic!("there is no node {id}"))
    }

    #[track_caller]
    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).unwrap_or_else(|| panic!("there is no node {id}"))
    }

    fn running(&self, ids: Vec<NodeId>) -> impl Iterator<Item = &Node> {
        ids.into_iter().map(|id| self.node(id)).filter(|node| node.is_running())
    }

    /// Starts all nodes at once, formatting those that are new, and waits until each broker lists all the others.
    #[track_caller]
    pub fn start_all(&mut self) {
        thread::scope(|scope| {
            for node in self.nodes.values() {
                scope.spawn(|| node.format_if_new());
            }
        });
        self.nodes.values_mut().for_each(Node::spawn);
        for node in self.nodes.values() {
            eventually(&format!("node {} serves", node.id()), || {
                self.nodes.values().for_each(Node::assert_alive);
                node.serves(&self.brokers())
            });
        }
    }

    /// Starts a node, formatting it if it is new. Waits until a controller answers, or a broker is unfenced.
    #[track_caller]
    pub fn start(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        node.format_if_new();
        node.spawn();
        eventually(&format!("node {id} serves"), || node.serves(&[id]));
    }

    /// Sends SIGTERM, and waits for a clean exit.
    #[track_caller]
    pub fn stop(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        node.signal(Signal::TERM);
        let status = node.wait_for_exit();
        assert!(node.is_clean_exit(status), "node {id} ended with {status} after SIGTERM");
    }

    #[track_caller]
    pub fn restart(&mut self, id: NodeId) {
        self.stop(id);
        self.start(id);
    }

    /// Sends SIGKILL, and waits for the exit.
    #[track_caller]
    pub fn kill(&mut self, id: NodeId) {
        self.node_mut(id).signal(Signal::KILL);
        self.node_mut(id).wait_for_exit();
    }

    /// Sends SIGSTOP: the node falls silent, and its sockets stay open.
    #[track_caller]
    pub fn pause(&mut self, id: NodeId) {
        self.node_mut(id).signal(Signal::STOP);
        // The threads stop only some time after the signal is sent.
        eventually(&format!("node {id} has stopped"), || {
            let threads =
                std::fs::read_dir(format!("/proc/{}/task", self.node(id).pid())).into_iter().flatten().flatten();
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("stat")).ok()).all(|it| it.contains(") T "))
        });
    }

    #[track_caller]
    pub fn resume(&mut self, id: NodeId) {
        self.node_mut(id).signal(Signal::CONT);
    }

    /// A connection to a node's broker listener.
    #[track_caller]
    pub fn connect(&self, id: NodeId) -> Client {
        Client::open(&self.node(id).endpoint())
    }

    #[track_caller]
    pub fn connect_controller(&self, id: NodeId) -> Client {
        Client::open(&self.node(id).controller_endpoint())
    }

    /// A connection to the first running broker.
    #[track_caller]
    pub fn client(&self) -> Client {
        Client::open(&self.running(self.brokers()).next().expect("the test left a broker running").endpoint())
    }

    /// Waits until a running node leads the quorum.
    #[track_caller]
    pub fn quorum_leader(&self) -> NodeId {
        eventually("the quorum has a leader", || {
            self.running(self.controllers()).find_map(|node| {
                let quorum = Client::try_open(&node.controller_endpoint()).ok()?.try_describe_quorum().ok()?;
                Some(quorum.leader_id)
            })
        })
    }

    /// Runs `kafka-NAME.sh` against the running brokers, and returns what it printed. It must succeed.
    #[track_caller]
    pub fn tool(&self, name: &str, arguments: &[&str]) -> String {
        let brokers: Vec<_> = self.running(self.brokers()).map(|node| node.endpoint().to_string()).collect();
        let server = ["--bootstrap-server", &brokers.join(",")];
        // This tool alone wants the address after its subcommand.
        let (first, second) = if name == "cluster" { (arguments, &server[..]) } else { (&server[..], arguments) };
        crate::run(apache_kafka::tool(name).args(first).args(second))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.nodes.values().for_each(Node::assert_alive);
        }
    }
}
