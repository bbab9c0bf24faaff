//! Apache Kafka's server and tools, and the Java programs of `e2e/java`, all through the script `e2e/apache-kafka`.

use std::path::{Path, PathBuf};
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

/// The paths in Kafka's image of `snapshot`, which must hold `topic`.
///
/// Kafka's shell runs its command once its loader has read the file, which can be before the loader has handed over the
/// image. It then answers from an empty one, on Kafka's own snapshots too, and has to be asked again.
#[track_caller]
pub fn image_paths(snapshot: &Path, topic: &str) -> String {
    crate::eventually("Kafka's shell shows the topic", || {
        let found = crate::run(tool("metadata-shell").arg("--snapshot").arg(snapshot).args(["find", "/image"]));
        let shown = found.lines().any(|path| path.strip_prefix("/image/topics/byName/") == Some(topic));
        if shown { Ok(found) } else { Err(found) }
    })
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
