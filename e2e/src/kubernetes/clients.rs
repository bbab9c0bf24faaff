//! Kafka's tools, the Java producer and kcat, in a pod beside the cluster.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::KafkaCluster;
use crate::numbered::{Load, Producer, Read};
use crate::{Outcome, Process, attempt, eventually, kcat, run};

/// A pod of clients.
#[derive(Debug)]
pub struct Clients<'a> {
    cluster: &'a KafkaCluster,
    bootstrap: String,
}

/// Makes a container pass the `restricted` Pod Security level.
pub fn restricted(mut container: Value) -> Value {
    container["securityContext"] = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    container
}

impl<'a> Clients<'a> {
    pub fn start(cluster: &'a KafkaCluster) -> Self {
        Self::start_with(cluster, json!({}))
    }

    /// On a Kubernetes node that the test will leave in peace.
    pub fn start_on(cluster: &'a KafkaCluster, host: &str) -> Self {
        Self::start_with(cluster, json!({"nodeName": host}))
    }

    fn start_with(cluster: &'a KafkaCluster, spec: Value) -> Self {
        cluster.start_tools("clients", spec, restricted(json!({})));
        Self { cluster, bootstrap: cluster.bootstrap() }
    }

    fn java(&self, class: &str) -> Command {
        let flags = "-Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn";
        self.cluster.command(&format!("exec -i clients -- java {flags} -cp /kafka/* {class}"))
    }

    /// Runs a class of `org.apache.kafka.tools` against the cluster.
    #[track_caller]
    pub fn tool(&self, class: &str, arguments: &str) -> String {
        run(&mut self
            .java(&format!("org.apache.kafka.tools.{class} --bootstrap-server {} {arguments}", self.bootstrap)))
    }

    /// `kafka-topics`.
    #[track_caller]
    pub fn topics(&self, arguments: &str) -> String {
        self.tool("TopicCommand", arguments)
    }

    /// Creates a topic of six partitions, with the cluster's default replication.
    #[track_caller]
    pub fn create_topic(&self, topic: &str) {
        self.topics(&format!("--create --topic {topic} --partitions 6"));
    }

    /// Starts the Java producer on the load that `shape` makes.
    pub fn produce(&self, topic: &str, shape: impl FnOnce(Load) -> Load) -> Producer {
        shape(Load::new(&self.bootstrap, topic)).start_with(self.java("NumberedProducer"))
    }

    /// Starts the Java producer on a load that names its own listener.
    pub fn start_load(&self, load: &Load) -> Producer {
        load.start_with(self.java("NumberedProducer"))
    }

    /// Starts copying one topic to another in transactions, as the group `copier`, with these client properties.
    pub fn start_copier(&self, properties: &str, [source, target]: [&str; 2], log: &Path) -> Process {
        run(self.cluster.command("exec clients -- sh -c").args([r#"printf %s "$0" >/tmp/copier"#, properties]));
        Process::spawn(&mut self.java(&format!("Copier /tmp/copier {source} {target}")), log)
    }

    /// Runs kcat with these arguments and librdkafka settings.
    pub fn kcat(&self, arguments: &[String], settings: &[(&str, String)]) -> Outcome {
        let settings = settings.iter().flat_map(|(key, value)| ["-X".to_owned(), format!("{key}={value}")]);
        attempt(self.cluster.command("exec clients -- kcat").args(arguments).args(settings), "")
    }

    /// Has franz-go write a record and read it back, with the settings that kcat takes.
    #[track_caller]
    pub fn franz_go(&self, bootstrap: &str, topic: &str, settings: &[(&str, String)]) -> String {
        let settings = settings.iter().map(|(key, value)| format!("{key}={value}"));
        run(self.cluster.command(&format!("exec clients -- login {bootstrap} {topic}")).args(settings))
    }

    /// Reads a whole topic with kcat.
    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<Read> {
        // For half a minute, cluster DNS can give the address that a Service had before it was made again.
        Read::parse_all(&run(self
            .cluster
            .command("exec clients -- kcat -m 90 -X socket.connection.setup.timeout.ms=5000")
            .args(kcat::read_arguments(&self.bootstrap, topic))))
    }

    /// The metadata of a topic, as kcat prints it.
    #[track_caller]
    pub fn metadata(&self, topic: &str) -> Value {
        super::parse(
            &self.cluster.kubectl(&format!("exec clients -- kcat -b {} -L -J -m 30 -t {topic}", self.bootstrap)),
        )
    }

    /// The leader of a topic's first partition, once it has one.
    #[track_caller]
    pub fn leader(&self, topic: &str) -> i64 {
        let leader = || self.metadata(topic)["topics"][0]["partitions"][0]["leader"].as_i64();
        eventually("the partition has a leader", || leader().filter(|&leader| leader >= 0))
    }
}
