//! What a properties file leaves to this machine: its variables, its files, and a JAAS file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use kraftd_auth::JaasFile;
use kraftd_config::{Machine, NodeConfig, broker, java_property};

const LOGIN_FILE_PROPERTY: &str = "java.security.auth.login.config";
const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct ThisMachine;

impl Machine for ThisMachine {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let metadata = std::fs::metadata(path)?;
        // Opening a pipe would never end.
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it is not a regular file of at most 4 MiB"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// As a value of `sasl.jaas.config`, the first of `sections` in the JAAS file that Java's options name, if they do.
pub fn login_entry(sections: &[&str]) -> anyhow::Result<Option<String>> {
    let Some(named) = java_property(&ThisMachine, LOGIN_FILE_PROPERTY) else { return Ok(None) };
    // A second equals sign tells Java to read no other file.
    let path = named.trim_start_matches('=').trim_start_matches("file:");
    let read = || -> anyhow::Result<_> {
        let file: JaasFile = String::from_utf8_lossy(&ThisMachine.read(Path::new(path))?).parse()?;
        Ok(file.entry(sections, |name| java_property(&ThisMachine, name))?)
    };
    let entry =
        read().with_context(|| format!("The JAAS file {path}, which -D{LOGIN_FILE_PROPERTY} names, cannot be used"))?;
    Ok(entry.map(|entry| entry.to_setting()))
}

/// Gives each SASL listener its section of the JAAS file. As in Kafka, a fault in it counts only if a listener needs it.
pub fn add_login_file(config: &mut NodeConfig, file: &kraftd_config::Properties) -> anyhow::Result<()> {
    let mut entries = Vec::new();
    for listener in config.sasl_listeners() {
        let prefix = listener.to_lowercase();
        let is_own_entry = |name: &str| {
            name.starts_with(&format!("listener.name.{prefix}.")) && name.ends_with(broker::SASL_JAAS_CONFIG.name())
        };
        match login_entry(&[&format!("{prefix}.KafkaServer"), "KafkaServer"]) {
            Ok(entry) => entries.extend(entry.map(|entry| (listener.to_owned(), entry))),
            Err(_) if file.iter().any(|(name, _)| is_own_entry(name)) => {}
            Err(error) => return Err(error),
        }
    }
    config.use_login_file(&entries);
    Ok(())
}
