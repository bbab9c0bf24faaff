//! One node of a loopback cluster: its settings, its directory and its process.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use kraftd_wire::{Endpoint, NodeId};
use rustix::process::Signal;

use crate::scratch::read_text;
use crate::{Client, Port, Process, Usage, apache_kafka};

/// The program that a node runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Kraftd,
    ApacheKafka,
    /// The oldest release that kraftd takes over from.
    ApacheKafka39,
}

impl Engine {
    /// `KRAFTD_E2E_ENGINE=apache-kafka` puts Apache Kafka in kraftd's place, which tells whether a test is right.
    fn in_effect(self) -> Self {
        match env::var("KRAFTD_E2E_ENGINE").as_deref() {
            Ok("apache-kafka") => Self::ApacheKafka,
            Ok("kraftd" | "") | Err(_) => self,
            Ok(other) => panic!("KRAFTD_E2E_ENGINE is {other:?}; set it to kraftd or apache-kafka"),
        }
    }

    fn command(self, name: &str) -> Command {
        match self {
            Self::ApacheKafka => apache_kafka::tool(name),
            Self::ApacheKafka39 => apache_kafka::tool_of_3_9(name),
            Self::Kraftd => {
                let mut command = crate::kraftd();
                command.arg(name);
                command
            }
        }
    }
}

/// A node's `process.roles`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Roles {
    Broker,
    Controller,
    Combined,
}

impl Roles {
    fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::Controller => "controller",
            Self::Combined => "broker,controller",
        }
    }

    pub(super) fn has_broker(self) -> bool {
        self != Self::Controller
    }

    pub(super) fn has_controller(self) -> bool {
        self != Self::Broker
    }
}

/// What all nodes of a cluster are formatted and started with.
#[derive(Debug, Clone)]
pub(super) struct Launch {
    pub cluster_id: String,
    pub format_arguments: Vec<String>,
    pub production: bool,
}

/// A node, running or not.
#[derive(Debug)]
pub struct Node {
    process: Option<Process>,
    paused: bool,
    id: NodeId,
    engine: Engine,
    roles: Roles,
    launch: Launch,
    settings: BTreeMap<String, String>,
    /// The node's files are this path with a suffix each.
    stem: PathBuf,
    broker_port: Port,
    controller_port: Port,
    variables: BTreeMap<&'static str, String>,
    max_descriptors: Option<usize>,
}

impl Node {
    pub(super) fn new(id: NodeId, engine: Engine, roles: Roles, launch: Launch, directory: &Path) -> Self {
        let mut node = Self {
            process: None,
            paused: false,
            id,
            engine: engine.in_effect(),
            roles,
            launch,
            settings: BTreeMap::new(),
            stem: directory.join(format!("node-{id}")),
            broker_port: Port::claim(),
            controller_port: Port::claim(),
            variables: BTreeMap::new(),
            max_descriptors: None,
        };
        let broker = format!("PLAINTEXT://{}", node.endpoint());
        let controller = format!("CONTROLLER://{}", node.controller_endpoint());
        let listeners = match roles {
            Roles::Broker => broker,
            Roles::Controller => controller,
            Roles::Combined => format!("{broker},{controller}"),
        };
        let data_dir = node.stem.with_extension("data");
        node.set("node.id", id).set("process.roles", roles.name()).set("listeners", listeners);
        node.set("controller.listener.names", "CONTROLLER").set("log.dirs", data_dir.display());
        node
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    pub fn roles(&self) -> Roles {
        self.roles
    }

    /// The broker's listener.
    pub fn endpoint(&self) -> Endpoint {
        self.broker_port.endpoint()
    }

    pub fn controller_endpoint(&self) -> Endpoint {
        self.controller_port.endpoint()
    }

    /// The first of `log.dirs`.
    pub fn data_dir(&self) -> PathBuf {
        self.settings["log.dirs"].split(',').take(1).collect()
    }

    pub fn partition_dir(&self, topic: &str, partition: i32) -> PathBuf {
        self.data_dir().join(format!("{topic}-{partition}"))
    }

    /// The partition's `.log` files, oldest first.
    pub fn segments(&self, topic: &str, partition: i32) -> Vec<PathBuf> {
        Self::segments_in(&self.partition_dir(topic, partition))
    }

    fn segments_in(directory: &Path) -> Vec<PathBuf> {
        let files = fs::read_dir(directory).into_iter().flatten().flatten();
        let mut segments: Vec<_> = files.map(|entry| entry.path()).collect();
        segments.retain(|path| path.extension().is_some_and(|suffix| suffix == "log"));
        segments.sort();
        segments
    }

    /// The bytes of all the partition's segments.
    pub fn stored_batches(&self, topic: &str, partition: i32) -> Vec<u8> {
        Self::batches_in(&self.partition_dir(topic, partition))
    }

    /// The same for a partition's directory, wherever it is.
    pub fn batches_in(directory: &Path) -> Vec<u8> {
        Self::segments_in(directory).iter().flat_map(|path| fs::read(path).unwrap_or_default()).collect()
    }

    /// The metadata snapshots that stand for any records, oldest first.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.partition_dir("__cluster_metadata", 0)).into_iter().flatten().flatten();
        let is_real = |name: &str| name.ends_with(".checkpoint") && !name.starts_with("00000000000000000000");
        let mut paths: Vec<_> =
            files.filter(|file| is_real(&file.file_name().to_string_lossy())).map(|it| it.path()).collect();
        paths.sort();
        paths
    }

    pub fn config_file(&self) -> PathBuf {
        self.stem.with_extension("properties")
    }

    /// What the node has printed, over all its starts.
    pub fn log(&self) -> String {
        read_text(&self.stem.with_extension("log"))
    }

    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    #[track_caller]
    pub fn usage(&self) -> Usage {
        Usage(self.pid())
    }

    #[track_caller]
    pub fn setting(&self, key: &str) -> &str {
        &self.settings[key]
    }

    /// Changes the node's properties file, for its next start.
    pub fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self.write_config()
    }

    /// Has kraftd serve its probes and metrics there, from its next start.
    pub fn serve_http(&mut self, port: &Port) {
        self.set_variable("KRAFTD_HTTP_ADDRESS", port.endpoint());
    }

    /// Sets a variable of the environment, for the node's next start.
    pub fn set_variable(&mut self, name: &'static str, value: impl Display) {
        self.variables.insert(name, value.to_string());
    }

    /// Takes a key out of the node's properties file.
    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.settings.remove(key);
        self.write_config()
    }

    fn write_config(&mut self) -> &mut Self {
        let text: String = self.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        fs::write(self.config_file(), text).expect("the cluster's directory can be written");
        self
    }

    /// Changes the roles of a node that is stopped. Its listeners are the test's to change.
    #[track_caller]
    pub fn set_roles(&mut self, roles: Roles) -> &mut Self {
        assert!(self.process.is_none(), "stop node {} before changing its roles", self.id);
        self.roles = roles;
        self.set("process.roles", roles.name())
    }

    /// Changes the program of a node that is stopped.
    #[track_caller]
    pub fn set_engine(&mut self, engine: Engine) -> &mut Self {
        assert!(self.process.is_none(), "stop node {} before changing its engine", self.id);
        self.engine = engine.in_effect();
        self
    }

    /// Formats the node's directories with its own engine.
    #[track_caller]
    pub fn format(&self) {
        let mut command = self.engine.command("storage");
        command.args(["format", "-t", &self.launch.cluster_id, "-c"]).arg(self.config_file());
        crate::run(command.args(&self.launch.format_arguments));
    }

    pub(super) fn format_if_new(&self) {
        if !self.data_dir().join("meta.properties").exists() {
            self.format();
        }
    }

    /// Sets `ulimit -n`, from the next start on.
    pub fn limit_descriptors(&mut self, count: usize) {
        self.max_descriptors = Some(count);
    }

    /// Starts the process, and waits for nothing.
    #[track_caller]
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "node {} is running already", self.id);
        let mut command = self.engine.command("server");
        if let Some(count) = self.max_descriptors {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!(r#"ulimit -n {count} && exec "$@""#), "sh"]);
            shell.arg(command.get_program()).args(command.get_args());
            shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command = shell;
        }
        command.arg(self.config_file()).envs(&self.variables);
        if self.launch.production {
            command.env("KAFKA_JVM", "production");
        } else if self.engine != Engine::Kraftd {
            // The default takes half of a test's heap.
            command.args(["--override", "log.cleaner.dedupe.buffer.size=8388608"]);
        }
        self.process = Some(Process::spawn(&mut command, &self.stem.with_extension("log")));
        self.paused = false;
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let status = self.process().wait_within(crate::PATIENCE);
        self.process = None;
        status
    }

    #[track_caller]
    pub(super) fn signal(&mut self, signal: Signal) {
        self.assert_alive();
        self.process().signal(signal);
        self.paused = signal == Signal::STOP;
    }

    /// The JVM ends with 128 + 15 after its shutdown hooks have run.
    pub(super) fn is_clean_exit(&self, status: ExitStatus) -> bool {
        status.success() || (self.engine != Engine::Kraftd && status.code() == Some(143))
    }

    /// Whether the node was started, and not stopped or paused since. One that died by itself fails the test.
    #[track_caller]
    pub fn is_running(&self) -> bool {
        self.assert_alive();
        self.process.is_some() && !self.paused
    }

    #[track_caller]
    pub(super) fn assert_alive(&self) {
        if let Some(status) = self.process.as_ref().and_then(Process::status) {
            panic!("node {} ended by itself with {status}", self.id);
        }
    }

    /// Whether a controller answers, or a broker lists all of `brokers`.
    pub(super) fn serves(&self, brokers: &[NodeId]) -> Result<(), String> {
        self.assert_alive();
        if !self.roles.has_broker() {
            return Client::try_open(&self.controller_endpoint()).map(drop).map_err(|error| error.to_string());
        }
        let metadata = Client::try_open(&self.endpoint()).and_then(|mut client| client.try_metadata());
        let listed: Vec<_> = metadata.map_err(|error| error.to_string())?.brokers.iter().map(|b| b.node_id).collect();
        if brokers.iter().all(|id| listed.contains(id)) { Ok(()) } else { Err(format!("it lists {listed:?}")) }
    }

    #[track_caller]
    fn process(&self) -> &Process {
        self.process.as_ref().unwrap_or_else(|| panic!("node {} is not running", self.id))
    }
}
