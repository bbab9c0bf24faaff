//! What happens in a pod before Apache Kafka starts.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use kraftd_config::Properties;

use crate::paths::{AGENT, SCRATCH};

/// Exists once the volume has been checked.
pub const STARTED: &str = "/tmp/kraftd-started";

const START_SCRIPT: &str = "/opt/kafka/bin/kafka-server-start.sh";
const LOGGING_FILE: &str = "/tmp/log4j2.properties";
/// The image's own configuration also writes files, and never deletes them.
const LOGGING: &str = "\
appender.console.type=Console
appender.console.name=console
appender.console.layout.type=PatternLayout
appender.console.layout.pattern=%d{ISO8601} %p %c{1}: %m%n
rootLogger.level=INFO
rootLogger.appenderRef.console.ref=console
";

/// Copies this program to where the container of Kafka's image can run it.
pub fn lend() -> Result<()> {
    fs::copy(env::current_exe()?, AGENT).map(drop).with_context(|| format!("cannot write {AGENT}"))
}

/// Kafka's start script, which takes the arguments of `kraftd server`. The pod's own variables win.
pub fn command(properties: &Properties) -> Result<Command> {
    for (path, text) in [(LOGGING_FILE, LOGGING), (STARTED, "")] {
        fs::write(path, text).with_context(|| format!("cannot write {path}"))?;
    }
    let logging = format!("-Dlog4j2.configurationFile={LOGGING_FILE}");
    // The script's default for EXTRA_ARGS adds a gigabyte of collector logs.
    let defaults = [("KAFKA_LOG4J_OPTS", &*logging), ("LOG_DIR", SCRATCH), ("EXTRA_ARGS", "-name kafkaServer")];
    let mut command = Command::new(START_SCRIPT);
    command.envs(defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    // Apache Kafka reads an issuer's keys only from where Java's options allow.
    let urls = properties.iter().filter(|(key, _)| key.ends_with("sasl.oauthbearer.jwks.endpoint.url"));
    let urls = Vec::from_iter(urls.map(|(_, url)| url)).join(",");
    if !urls.is_empty() {
        let own = env::var("KAFKA_OPTS").unwrap_or_default();
        command.env("KAFKA_OPTS", format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={urls} {own}"));
    }
    Ok(command)
}
