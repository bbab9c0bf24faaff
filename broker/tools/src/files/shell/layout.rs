//! Where each part of the metadata is in the shell's tree: by its kind, and again as Kafka 4.4 has it under `/image`.

use std::path::Path;

use anyhow::Result;
use kraftd_config::{Scope, Type};
use kraftd_metadata::ResourceKind;
use kraftd_metadata::feature::{KRAFT_VERSION, METADATA_VERSION};
use kraftd_protocol::{ConfigRecord, MetadataRecord, ToTree};

use super::tree::Node;
use crate::files::json::Json;
use crate::files::metadata::Loaded;

const HIDDEN: &str = "[redacted]";
const IMAGE_DIRECTORIES: [&[&str]; 10] = [
    &["acls", "byId"],
    &["clientQuotas"],
    &["cluster", "brokers"],
    &["cluster", "controllers"],
    &["configs"],
    &["delegationToken"],
    &["scram", "SCRAM-SHA-256"],
    &["scram", "SCRAM-SHA-512"],
    &["topics", "byId"],
    &["topics", "byName"],
];

pub fn root(loaded: &Loaded, source: &Path) -> Result<Node> {
    let mut root = Node::empty();
    let mut image = Node::empty();
    let metadata = loaded.image();
    IMAGE_DIRECTORIES.iter().for_each(|path| image.put(path, Node::empty()));
    ["brokers", "features", "topicIds", "topics"].iter().for_each(|name| root.put(&[name], Node::empty()));
    for value in metadata.snapshot() {
        let (record, version) = MetadataRecord::decode(value)?;
        let json = Node::file(Json(&record.to_tree(version)));
        match &record {
            MetadataRecord::RegisterBroker(it) => {
                let id = &it.broker_id.to_string();
                root.put(&["brokers", id, "registration"], json.clone());
                root.put(&["brokers", id, "isFenced"], Node::file(it.fenced));
                image.put(&["cluster", "brokers", id], json);
            }
            MetadataRecord::RegisterController(it) => {
                image.put(&["cluster", "controllers", &it.controller_id.to_string()], json);
            }
            MetadataRecord::Topic(it) => {
                let id = &it.topic_id.to_string();
                root.put(&["topicIds", id], Node::file(&it.name));
                for (file, text) in [("id", id), ("name", &it.name)] {
                    root.put(&["topics", &it.name, file], Node::file(text));
                    image.put(&["topics", "byName", &it.name, file], Node::file(text));
                }
            }
            MetadataRecord::Partition(it) => {
                let topic = metadata.topic_by_id(it.topic_id).map_or("", |it| &it.name);
                let index = &it.partition_id.to_string();
                root.put(&["topics", topic, index, "data"], json.clone());
                image.put(&["topics", "byName", topic, index], json);
            }
            MetadataRecord::FeatureLevel(it) => {
                root.put(&["features", &it.name], Node::file(it.feature_level));
                if it.name != METADATA_VERSION {
                    image.put(&["features", &format!("finalized_{}", it.name)], Node::file(it.feature_level));
                }
            }
            MetadataRecord::Config(it) => put_config(&mut image, it),
            MetadataRecord::ClientQuota(it) => {
                let mut parts = Vec::from_iter(it.entity.iter().map(|part| {
                    format!(
                        "{}({})",
                        part.entity_type.replace("client-id", "clientId"),
                        part.entity_name.as_deref().unwrap_or("")
                    )
                }));
                parts.sort();
                image.put(&["clientQuotas", &parts.join("_"), &it.key], Node::file(format!("{:?}", it.value)));
            }
            MetadataRecord::AccessControlEntry(it) => image.put(&["acls", "byId", &it.id.to_string()], json),
            MetadataRecord::UserScramCredential(it) => {
                let mechanism =
                    kraftd_auth::scram::Mechanism::from_code(it.mechanism).map_or("UNKNOWN", |it| it.name());
                let text = format!("{{\"iterations\":{},\"keys\":\"{HIDDEN}\"}}", it.iterations);
                image.put(&["scram", mechanism, &it.name], Node::file(text));
            }
            MetadataRecord::DelegationToken(it) => image.put(&["delegationToken", &it.token_id], json),
            _ => {}
        }
    }
    for topic in metadata.topics() {
        let node = image.get(&["topics", "byName", &topic.name]).cloned().unwrap_or_else(Node::empty);
        image.put(&["topics", "byId", &topic.id.to_string()], node);
    }
    let offset = loaded.end - 1;
    let epoch = loaded.epoch;
    let version = metadata.metadata_version().map_or("unknown".to_owned(), |version| version.to_string());
    image.put(&["features", "metadataVersion"], Node::file(version));
    image.put(&["producerIds", "nextProducerId"], Node::file(metadata.next_producer_id()));
    image.put(&["provenance"], Node::file(format!("offset {offset}, epoch {epoch}")));
    root.put(&["features", KRAFT_VERSION], Node::file(loaded.kraft_version));
    root.put(&["metadataQuorum", "offset"], Node::file(offset));
    root.put(&["metadataQuorum", "epoch"], Node::file(epoch));
    root.put(
        &["metadataQuorum", "leader"],
        Node::file(loaded.leader.map_or("unknown".to_owned(), |id| id.to_string())),
    );
    if let Some(voters) = &loaded.voters {
        root.put(&["metadataQuorum", "voters"], Node::file(Json(&voters.voters.to_tree(voters.version))));
    }
    root.put(&["local", "version"], Node::file(env!("CARGO_PKG_VERSION")));
    root.put(&["local", "source"], Node::file(source.display()));
    root.put(&["image"], image);
    Ok(root)
}

/// A broker's setting that the table does not know may be a plug-in's password.
fn put_config(image: &mut Node, record: &ConfigRecord) {
    let (kind, is_shown) = match ResourceKind(record.resource_type) {
        ResourceKind::TOPIC => ("TOPIC", true),
        ResourceKind::GROUP => ("GROUP", true),
        ResourceKind::CLIENT_METRICS => ("CLIENT_METRICS", true),
        ResourceKind::BROKER => {
            ("BROKER", Scope::Broker.find(&record.name).is_some_and(|it| it.kind != Type::Password))
        }
        _ => ("UNKNOWN", false),
    };
    let resource =
        if record.resource_name.is_empty() { kind.to_owned() } else { format!("{kind}:{}", record.resource_name) };
    let value = record.value.as_deref().filter(|_| is_shown).unwrap_or(HIDDEN);
    image.put(&["configs", &resource, &record.name], Node::file(value));
}
