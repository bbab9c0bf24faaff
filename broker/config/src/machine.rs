//! What a configuration can refer to outside itself: the environment, files, and the options meant for Java.

use std::io;
use std::path::{Path, PathBuf};

/// The variables from which Kafka's start script and the JVM take options, the weakest first.
const JAVA_OPTIONS: [&str; 8] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_OPTS",
    "EXTRA_ARGS",
    "_JAVA_OPTIONS",
];

/// The environment and the files of the machine that a node runs on.
pub trait Machine: Send + Sync {
    fn variable(&self, name: &str) -> Option<String>;

    /// The path without links and `..`.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf>;

    /// A small regular file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
}

/// The value of the `-DNAME=VALUE` that Apache Kafka would run with.
pub fn java_property(machine: &dyn Machine, name: &str) -> Option<String> {
    const QUOTES: [char; 2] = ['"', '\''];
    let options = JAVA_OPTIONS.iter().filter_map(|variable| machine.variable(variable)).collect::<Vec<_>>().join(" ");
    let mut words = options.split_whitespace().rev();
    let value = words
        .find_map(|word| word.trim_start_matches(QUOTES).strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='));
    value.map(|value| value.trim_matches(QUOTES).to_owned())
}
