//! `meta.properties`: whose a directory is.

use std::io;
use std::path::Path;

use kraftd_config::Properties;
use kraftd_log::Disk;
use kraftd_wire::{NodeId, Uuid};

pub(crate) const FILE: &str = "meta.properties";

/// What `meta.properties` says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub cluster_id: String,
    pub node_id: NodeId,
    /// Kafka before 3.7 wrote none.
    pub directory_id: Option<Uuid>,
}

impl Identity {
    /// Reads version 1, and the version 0 that a broker keeps after a migration from ZooKeeper.
    pub(crate) fn parse(file: &[u8]) -> Result<Self, String> {
        let properties = Properties::parse(file).map_err(|_| "it is not a properties file")?;
        let find = |key| properties.get(key).map(str::trim).filter(|value| !value.is_empty());
        let get = |key| find(key).ok_or_else(|| format!("it has no {key}"));
        let cluster_id = get("cluster.id")?.to_owned();
        let node_key = match find("version") {
            None if find("node.id").is_some() => return Err("it has no version".to_owned()),
            None | Some("0") => "broker.id",
            Some("1") => "node.id",
            Some(other) => return Err(format!("its version is {other:?}, and kraftd reads 0 and 1")),
        };
        let node_id = get(node_key)?;
        let node_id = (node_id.parse().ok().and_then(|id| NodeId(id).known()))
            .ok_or_else(|| format!("its {node_key} is {node_id:?}, which is not a number from 0 up"))?;
        let directory_id = find("directory.id").map(|text| {
            let id = text.parse().ok().filter(|id: &Uuid| !id.is_reserved());
            id.ok_or_else(|| format!("its directory.id is {text:?}, which is not a directory's id"))
        });
        Ok(Self { cluster_id, node_id, directory_id: directory_id.transpose()? })
    }

    /// The file's pairs, at version 1.
    pub fn properties(&self) -> Properties {
        let pairs = [
            ("version", Some("1".to_owned())),
            ("cluster.id", Some(self.cluster_id.clone())),
            ("node.id", Some(self.node_id.to_string())),
            ("directory.id", self.directory_id.map(|id| id.to_string())),
        ];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    pub(crate) fn write(&self, disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        disk.replace(&directory.join(FILE), self.properties().to_string().as_bytes())
    }
}
