//! Formatting: giving empty directories to a cluster and a node.
//!
//! The layout is that of Kafka 4.3, which every later release reads too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_log::{Disk, unless_missing};
use kraftd_metadata::{MetadataVersion, bootstrap_records, feature};
use kraftd_protocol::{MetadataRecord, UserScramCredentialRecord};
use kraftd_raft::{BOOTSTRAP_FILE, Checkpoint, METADATA_DIRECTORY, ReplicaKey, SnapshotId, Voter};
use kraftd_wire::{Endpoint, NodeId, Uuid};

use crate::error::StorageError;
use crate::identity::Identity;
use crate::survey::{Survey, lock};

/// What `kraftd storage format` is asked for.
#[derive(Debug, Clone)]
pub struct Format {
    pub cluster_id: String,
    pub quorum: Quorum,
    /// The newest, if `None`.
    pub release: Option<MetadataVersion>,
    /// Levels other than the release's defaults.
    pub features: BTreeMap<String, i16>,
    /// Who can log in before anyone has been able to create a user.
    pub users: Vec<UserScramCredentialRecord>,
    pub ignore_formatted: bool,
}

/// Where the first voters come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Quorum {
    /// `controller.quorum.voters`.
    Static,
    /// This node founds a dynamic quorum alone.
    Standalone,
    /// These found a dynamic quorum together.
    Initial(Vec<InitialController>),
    /// The quorum exists, and this node learns of it from the others.
    Join,
}

/// An item of `--initial-controllers`: `ID@HOST:PORT:DIRECTORY_ID`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InitialController {
    pub id: NodeId,
    pub endpoint: Endpoint,
    pub directory_id: Uuid,
}

/// What formatting did.
#[derive(Debug)]
pub struct Formatted {
    pub release: MetadataVersion,
    /// The directories that were empty.
    pub directories: Vec<PathBuf>,
    /// Why data directories were passed over.
    pub failures: Vec<StorageError>,
}

/// Formats the empty directories of `config`. Every check comes before the first write.
pub fn format(
    disk: &dyn Disk,
    config: &NodeConfig,
    format: &Format,
    rng: &mut fastrand::Rng,
    unix_ms: i64,
) -> Result<Formatted, StorageError> {
    let founding = Founding::new(config, format, &[], rng, unix_ms)?;
    let survey = Survey::new(disk, config)?;
    if let Some((path, identity)) = survey.formatted.first() {
        format.check_may_keep(path, identity)?;
    }

    for &path in &survey.unformatted {
        create_durably(disk, path).map_err(StorageError::io(path))?;
        let _lock = lock(disk, path)?;
        founding.write(disk, path, rng).map_err(StorageError::io(path))?;
    }
    Ok(Formatted {
        release: format.release(),
        directories: survey.unformatted.into_iter().map(Path::to_owned).collect(),
        failures: survey.failed.into_iter().map(|(_, error)| error).collect(),
    })
}

/// What a node's directories are given, once it is checked.
pub(crate) struct Founding<'a> {
    config: &'a NodeConfig,
    cluster_id: String,
    bootstrap: Bytes,
    founders: Vec<InitialController>,
    unix_ms: i64,
}

impl<'a> Founding<'a> {
    /// The cluster starts with `metadata`, after its features and users.
    pub fn new(
        config: &'a NodeConfig,
        format: &Format,
        metadata: &[MetadataRecord],
        rng: &mut fastrand::Rng,
        unix_ms: i64,
    ) -> Result<Self, StorageError> {
        format.check(config).map_err(StorageError::Options)?;
        let release = format.release();
        let mut records = bootstrap_records(release, &format.features)?;
        records.extend(format.users.iter().map(|user| release.encode(&user.clone().into())));
        records.extend(metadata.iter().map(|record| release.encode(record)));
        Ok(Self {
            config,
            cluster_id: format.cluster_id.clone(),
            bootstrap: Checkpoint { voters: None, records }.encode(unix_ms),
            founders: format.founders(config, rng).map_err(StorageError::Options)?,
            unix_ms,
        })
    }

    pub fn write(&self, disk: &dyn Disk, path: &Path, rng: &mut fastrand::Rng) -> io::Result<()> {
        let config = self.config;
        let founders = if path == config.metadata_log_dir { self.founders.as_slice() } else { &[] };
        let own = founders.iter().find(|founder| founder.id == config.node_id);
        let directory_id = Some(own.map_or_else(|| Uuid::random(rng), |founder| founder.directory_id));
        let identity = Identity { cluster_id: self.cluster_id.clone(), node_id: config.node_id, directory_id };
        let voters = founders.iter().map(|founder| founder.voter(&config.controller_listener_name)).collect();
        let snapshot = (!founders.is_empty()).then(|| Checkpoint { voters: Some(voters), records: Vec::new() });
        let snapshot = snapshot.map(|snapshot| snapshot.encode(self.unix_ms));
        write(disk, path, &identity, &self.bootstrap, snapshot.as_deref())
    }
}

/// `meta.properties` comes last, so that an interrupted format leaves a directory that still counts as empty.
fn write(
    disk: &dyn Disk,
    path: &Path,
    identity: &Identity,
    bootstrap: &[u8],
    snapshot: Option<&[u8]>,
) -> io::Result<()> {
    let metadata = path.join(METADATA_DIRECTORY);
    // At most the voters of an interrupted format are there, and those must not found a quorum.
    unless_missing(disk.remove_dir_all(&metadata))?;
    if let Some(snapshot) = snapshot {
        create_durably(disk, &metadata)?;
        disk.replace(&metadata.join(SnapshotId::BOOTSTRAP.file_name()), snapshot)?;
    }
    disk.replace(&path.join(BOOTSTRAP_FILE), bootstrap)?;
    identity.write(disk, path)
}

pub(crate) fn create_durably(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    let named = |path: &'_ Path| if path.as_os_str().is_empty() { PathBuf::from(".") } else { path.to_owned() };
    let missing =
        path.ancestors().take_while(|path| matches!(unless_missing(disk.list(&named(path))), Ok(None))).count();
    disk.create_dir_all(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| disk.sync_dir(&named(parent)))
}

impl Format {
    /// A static quorum, at the newest release.
    pub fn new(cluster_id: impl Into<String>) -> Self {
        let cluster_id = cluster_id.into();
        let features = BTreeMap::new();
        Self { cluster_id, quorum: Quorum::Static, release: None, features, users: Vec::new(), ignore_formatted: false }
    }

    /// The level at which a new cluster has a feature.
    pub fn level_of(&self, name: &str) -> i16 {
        let default = || feature::find(name).map_or(0, |feature| feature.default_level(self.release()));
        self.features.get(name).copied().unwrap_or_else(default)
    }

    /// Whether a directory that is formatted already may be passed over.
    pub(crate) fn check_may_keep(&self, path: &Path, identity: &Identity) -> Result<(), StorageError> {
        let path = path.to_owned();
        if identity.cluster_id != self.cluster_id {
            let found = identity.cluster_id.clone();
            return Err(StorageError::FormattedForOtherCluster { path, found, given: self.cluster_id.clone() });
        }
        if self.ignore_formatted { Ok(()) } else { Err(StorageError::AlreadyFormatted { path }) }
    }

    fn release(&self) -> MetadataVersion {
        let level = self.features.get(feature::METADATA_VERSION);
        let by_level = level.and_then(|level| MetadataVersion::from_level(*level));
        self.release.or(by_level).unwrap_or(MetadataVersion::LATEST)
    }

    fn check(&self, config: &NodeConfig) -> Result<(), String> {
        let id = &self.cluster_id;
        let is_dynamic = config.voters.is_empty();
        if id.is_empty() || id.len() > 255 || id.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(format!("{id:?} is not a cluster id. Make one with `kraftd storage random-uuid`."));
        }
        let kraft_version = self.features.get(feature::KRAFT_VERSION);
        let problem = match self.quorum {
            Quorum::Static if is_dynamic && config.roles.is_controller() => {
                "This controller has no controller.quorum.voters. Give --standalone or --initial-controllers to found a \
                 dynamic quorum, or --no-initial-controllers to join one."
            }
            Quorum::Standalone | Quorum::Initial(_) if !is_dynamic => {
                "--standalone and --initial-controllers found a dynamic quorum, but controller.quorum.voters is set. \
                 Replace it by controller.quorum.bootstrap.servers, or leave the flag out."
            }
            _ if self.release.is_some() && self.features.contains_key(feature::METADATA_VERSION) => {
                "--release-version and --feature metadata.version both name the release. Give only one."
            }
            _ if is_dynamic && kraft_version == Some(&0) => {
                "kraft.version=0 needs controller.quorum.voters. Set that, or leave the feature out."
            }
            _ if !is_dynamic && kraft_version == Some(&1) => {
                "kraft.version=1 is a dynamic quorum, but controller.quorum.voters is set. Replace it by \
                 controller.quorum.bootstrap.servers, or leave the feature out."
            }
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }

    fn founders(&self, config: &NodeConfig, rng: &mut fastrand::Rng) -> Result<Vec<InitialController>, String> {
        match &self.quorum {
            Quorum::Static | Quorum::Join => Ok(Vec::new()),
            Quorum::Standalone => {
                let endpoint = config.controller_listeners.first().and_then(|listener| listener.advertised.clone());
                let endpoint = endpoint.ok_or("--standalone is for a controller, and process.roles is broker.")?;
                Ok(vec![InitialController { id: config.node_id, endpoint, directory_id: Uuid::random(rng) }])
            }
            Quorum::Initial(founders) => {
                let mut ids = BTreeSet::new();
                match founders.iter().find(|founder| !ids.insert(founder.id)) {
                    Some(twice) => Err(format!("--initial-controllers has the id {} twice.", twice.id)),
                    None => Ok(founders.clone()),
                }
            }
        }
    }
}

impl InitialController {
    fn voter(&self, listener: &str) -> Voter {
        let key = ReplicaKey { id: self.id, directory_id: self.directory_id };
        Voter::new(key, [(listener.to_owned(), self.endpoint.clone())].into())
    }
}

impl FromStr for InitialController {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.trim().split_once('@').and_then(|(id, rest)| {
            let (endpoint, directory_id) = rest.rsplit_once(':')?;
            Some(Self {
                id: NodeId(id.parse().ok()?).known()?,
                endpoint: endpoint.parse().ok().filter(|endpoint: &Endpoint| !endpoint.host.is_empty())?,
                directory_id: directory_id.parse().ok().filter(|id: &Uuid| !id.is_reserved())?,
            })
        });
        parsed.ok_or("expected ID@HOST:PORT:DIRECTORY_ID, with a directory id from `kraftd storage random-uuid`")
    }
}
