//! Apache Kafka's server and tools, and the Java programs of `e2e/java`, all through the script `e2e/apache-kafka`.

use std::path::PathBuf;
use std::process::Command;

/// The tool that Kafka ships as `kafka-NAME.sh`.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(crate::e2e_dir().join("apache-kafka"));
    command.arg(name);
    command
}

/// A tool of the last release that runs on ZooKeeper.
pub fn tool_of_3_9(name: &str) -> Command {
    let mut command = tool(name);
    command.env("KAFKA_VERSION", "3.9.2");
    command
}

/// A program of `e2e/java`.
pub fn program(class: &str) -> Command {
    let mut command = tool("program");
    command.arg(class);
    command
}

/// The folder of Kafka's jars, and the jar of the programs.
pub fn class_path() -> Vec<PathBuf> {
    crate::run(&mut tool("classpath")).lines().map(PathBuf::from).collect()
}
