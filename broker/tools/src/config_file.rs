//! From the name of a `server.properties` to a node's configuration.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use kraftd_config::{ConfigError, NodeConfig, Properties, resolve_references};

use crate::machine::{ThisMachine, add_login_file};

/// Far more than any properties file, and far less than a log segment that was named by mistake.
const MAX_FILE_BYTES: usize = 4 << 20;

/// Reads and checks the file at `path`, with `overrides` in place of its own values.
pub fn load(path: &Path, overrides: &[(String, String)]) -> anyhow::Result<NodeConfig> {
    let mut properties = read(path)?;
    overrides.iter().for_each(|(key, value)| properties.set(key, value));
    resolve(path, &provided(path, &properties)?)
}

/// As [`load`], but it leaves out the lines that would stop a start, and says why for each.
pub fn load_leniently(path: &Path) -> anyhow::Result<(NodeConfig, Vec<String>)> {
    let mut accepted = Properties::default();
    let (properties, unresolved) = resolve_references(&read(path)?, &ThisMachine);
    let mut refusals = Vec::from_iter(unresolved.iter().map(ConfigError::to_string));
    for (key, value) in properties.iter() {
        match kraftd_config::check_setting(key, value) {
            Ok(_) => accepted.set(key, value),
            Err(error) => refusals.push(error.to_string()),
        }
    }
    match resolve(path, &accepted) {
        Ok(config) => Ok((config, refusals)),
        // A line that was left out is the likelier cause.
        Err(error) => Err(load(path, &[]).err().unwrap_or(error)),
    }
}

pub(crate) fn read(path: &Path) -> anyhow::Result<Properties> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() < MAX_FILE_BYTES, "{name} is too large to be a properties file.");
    Properties::parse(&bytes).map_err(|error| in_file(path, &error))
}

/// `properties` with what their config providers give.
pub(crate) fn provided(path: &Path, properties: &Properties) -> anyhow::Result<Properties> {
    let (resolved, errors) = resolve_references(properties, &ThisMachine);
    let lines = Vec::from_iter(errors.iter().map(|error| in_file(path, error).to_string()));
    ensure!(lines.is_empty(), "{}", lines.join("\n"));
    Ok(resolved)
}

/// `path` says in an error where the settings are from.
pub(crate) fn resolve(path: &Path, properties: &Properties) -> anyhow::Result<NodeConfig> {
    let config = NodeConfig::new(properties, &rustix::system::uname().nodename().to_string_lossy());
    let mut config = config.map_err(|error| in_file(path, &error))?;
    config.resolve_on(Arc::new(ThisMachine));
    add_login_file(&mut config, properties)?;
    Ok(config)
}

fn in_file(path: &Path, error: &ConfigError) -> anyhow::Error {
    let name = path.display();
    anyhow!("{name}: {}", error.to_string().replace('\n', &format!("\n{name}: ")))
}

/// Parses a flag's `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
