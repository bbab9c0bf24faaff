//! Reads the facts about messages and fields from the JSON specs in Apache Kafka's jars.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

const JARS: [(&str, &str); 7] = [
    ("kafka-clients", "common/message/*.json"),
    ("kafka-metadata", "common/metadata/*.json"),
    ("kafka-group-coordinator", "common/message/*.json"),
    ("kafka-transaction-coordinator", "common/message/*.json"),
    ("kafka-share-coordinator", "common/message/*.json"),
    ("kafka-storage", "message/ProducerSnapshot.json"),
    ("kafka-storage", "message/RemoteLogSegmentMetadata*Record.json"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub api_key: Option<i16>,
    pub valid_versions: String,
    pub flexible_versions: Option<String>,
    #[serde(default)]
    pub latest_version_unstable: bool,
    #[serde(default)]
    pub fields: Vec<Field>,
    #[serde(default)]
    pub common_structs: Vec<Structure>,
}

#[derive(Deserialize)]
pub struct Structure {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub versions: Option<String>,
    pub nullable_versions: Option<String>,
    pub tagged_versions: Option<String>,
    pub tag: Option<Value>,
    pub default: Option<Value>,
    pub entity_type: Option<String>,
    pub fields: Option<Vec<Field>>,
}

impl Message {
    /// Whether kraftd has a use for it. Headers are written by hand, since one field of theirs breaks the rules.
    fn is_wanted(&self) -> bool {
        let unserved =
            ["Telemetry", "TopologyDescriptionUpdate", "MetadataSnapshot"].iter().any(|word| self.name.contains(word));
        !unserved && self.kind != "header" && self.valid_versions != "none"
    }
}

/// The wanted messages of the jars in `libs`, by name.
pub fn read(libs: &Path, version: &str) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for (artifact, files) in JARS {
        let jar = libs.join(format!("{artifact}-{version}.jar"));
        let output = Command::new("unzip").arg("-p").arg(&jar).arg(files).output().context("cannot run unzip")?;
        ensure!(output.status.success(), "cannot read {files} from {}", jar.display());
        let text = String::from_utf8(output.stdout)?;
        // One file's last line runs into the licence header of the next.
        let lines = text.lines().map(|line| if line.starts_with("}//") { "}" } else { line });
        let json = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        for message in serde_json::Deserializer::from_str(&json).into_iter::<Message>() {
            messages.push(message.with_context(|| format!("a spec in {} has a new shape", jar.display()))?);
        }
    }
    messages.retain(Message::is_wanted);
    // These call themselves metadata, but lie in a topic of their own and not in the metadata log.
    for message in messages.iter_mut().filter(|message| message.name.starts_with("RemoteLog")) {
        message.kind = "data".to_owned();
        message.api_key = None;
    }
    messages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(messages)
}
