//! Why directories cannot be used. Each message gives what was found, what was expected, and the way out.

use std::io;
use std::path::PathBuf;

use kraftd_metadata::FeatureError;
use kraftd_wire::{NodeId, Uuid};

/// A refusal to format directories or to start on them.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error(
        "kraftd cannot take this node over from Apache Kafka yet. Mend these with Apache Kafka running on it, and \
         let it catch up. Nothing was changed.\n- {}",
        .0.join("\n- ")
    )]
    Takeover(Vec<String>),
    #[error(
        "{path} belongs to node {found}, but node.id is {configured}. Set node.id={found}, or use an empty directory. \
         Nothing was changed."
    )]
    OtherNode { path: PathBuf, found: NodeId, configured: NodeId },
    #[error(
        "{path} belongs to cluster {found}, but the controllers belong to {}. Point controller.quorum.voters or \
         controller.quorum.bootstrap.servers at the controllers of {found}, or use an empty directory and format it \
         with their cluster id. Nothing was changed.",
        quorum.as_ref().map_or("another".to_owned(), |id| format!("cluster {id}"))
    )]
    OtherCluster { path: PathBuf, found: String, quorum: Option<String> },
    #[error(
        "{path} belongs to cluster {found}, but the cluster id given is {given}. Give {found}, or use an empty \
         directory. Nothing was changed."
    )]
    FormattedForOtherCluster { path: PathBuf, found: String, given: String },
    #[error(
        "{path} belongs to cluster {found}, but {other_path} belongs to cluster {other}. Check which volumes are \
         mounted, and take the stranger out of log.dirs or metadata.log.dir. Nothing was changed."
    )]
    MixedClusters { path: PathBuf, found: String, other_path: PathBuf, other: String },
    #[error(
        "{path} and {other_path} both have the directory id {id}, so one is a copy of the other or a link to it. Take \
         one out of log.dirs. Nothing was changed."
    )]
    SameDirectory { path: PathBuf, other_path: PathBuf, id: Uuid },
    #[error(
        "{path} is not formatted. If it should hold data, check that its volume is mounted. If it is new, run `kraftd \
         storage format -t CLUSTER_ID -c FILE{}`. Nothing was changed.",
        if *others_are { " --ignore-formatted" } else { "" }
    )]
    Unformatted { path: PathBuf, others_are: bool },
    #[error(
        "{path} holds logs, such as {example}, but no meta.properties, so kraftd cannot tell whose they are. Restore \
         that file from a backup, or use an empty directory. Nothing was changed."
    )]
    LogsWithoutIdentity { path: PathBuf, example: String },
    #[error(
        "{path} holds a part of a restore that was interrupted. Run `kraftd storage restore` again, or use an empty \
         directory. Nothing was changed."
    )]
    Restoring { path: PathBuf },
    #[error("{path} is damaged: {reason}. Restore it from a backup, or use an empty directory. Nothing was changed.")]
    Damaged { path: PathBuf, reason: String },
    #[error(
        "{path} holds the metadata log, but the settings put that in {configured}. Set metadata.log.dir={path}. Nothing \
         was changed."
    )]
    MisplacedMetadataLog { path: PathBuf, configured: PathBuf },
    #[error("{path} is in use by another process. Stop that node, or use another directory. Nothing was changed.")]
    Locked { path: PathBuf },
    #[error(
        "{path} is already formatted. Use --ignore-formatted to leave it as it is and format the others. Nothing was \
         changed."
    )]
    AlreadyFormatted { path: PathBuf },
    #[error("{0} Nothing was changed.")]
    Options(String),
    #[error("{0}. Mend that, and run the command again.")]
    Interrupted(String),
    #[error("{0}. Nothing was changed.")]
    Feature(#[from] FeatureError),
    #[error(
        "{path} cannot be used: {cause}. Check that it is a directory that this user may write to, on a sound disk."
    )]
    Io { path: PathBuf, cause: io::Error },
}

impl StorageError {
    pub(crate) fn io(path: &std::path::Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
