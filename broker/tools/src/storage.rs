//! `kraftd storage`, with the flags and the output of `kafka-storage.sh`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{Args, Subcommand};
use kraftd_config::NodeConfig;
use kraftd_directories::{Contents, Format, Identity, InitialController, Quorum};
use kraftd_log::Disk;
use kraftd_metadata::MetadataVersion;
use kraftd_wire::Uuid;

use crate::{backup, claim, config_file, scram};

/// What to do with a node's directories.
#[derive(Subcommand)]
pub enum Command {
    /// Print a new id for a cluster or a directory
    RandomUuid,
    /// Give a node's empty directories to a cluster
    Format(FormatFlags),
    /// Fill a node's empty directories from a backup, in place of formatting them, on each node of a new cluster
    Restore(Box<RestoreFlags>),
    /// List what stands in the way of running an Apache Kafka node as kraftd. It changes nothing
    Check {
        /// The node's server.properties
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Claim the path of tiered storage for a node that runs Apache Kafka, or check that it is still its cluster's
    ///
    /// The file must set rsm.config.owner. It exits with 0 if the path is ours, 3 if it is another's, and 1 if there is no
    /// answer. A kraftd node does this by itself.
    Claim {
        /// The node's server.properties
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Show whose a node's directories are, and what is wrong with them
    Info {
        /// The node's server.properties
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Found a quorum that has lost its majority anew, with this stopped controller as its only voter
    ///
    /// Metadata that this node's log lacks is lost. So compare the logs of all surviving nodes, brokers too, with
    /// --dry-run, and run it on one node only: that with the highest epoch, and then the highest offset.
    RecoverQuorum {
        /// The node's server.properties
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
        /// Only show where this node's metadata log ends. The node may be running
        #[arg(long)]
        dry_run: bool,
        /// Show it as JSON, with how far the node saw the log committed and whether the quorum lacks some of that
        #[arg(long, requires = "dry_run")]
        json: bool,
    },
    /// Let this stopped node follow a quorum that lacks metadata which the node saw committed
    ///
    /// The node's copy is moved aside, and it fetches the quorum's.
    /// A broker then gives up the partitions of topics that the quorum does not know. To keep the metadata instead, run
    /// recover-quorum on this node.
    AcceptMetadataLoss {
        /// The node's server.properties
        #[arg(short, long, value_name = "FILE")]
        config: PathBuf,
        /// The quorum has been founded anew on another node, so this one gives way even if it was the only voter
        #[arg(long)]
        founded_anew: bool,
    },
}

/// The flags of `kraftd storage format`.
#[derive(Debug, Args)]
pub struct FormatFlags {
    /// The cluster's id, the same on every node
    #[arg(short = 't', long, value_name = "ID", allow_hyphen_values = true)]
    cluster_id: String,
    #[command(flatten)]
    founding: FoundingFlags,
}

/// The flags of `kraftd storage restore`.
#[derive(Args)]
pub struct RestoreFlags {
    #[command(flatten)]
    backup: backup::NodeFlags,
    /// The new cluster's id, the same on every node [default: derived from the restore point and the brokers]
    #[arg(short = 't', long, value_name = "ID", allow_hyphen_values = true)]
    cluster_id: Option<String>,
    #[command(flatten)]
    founding: FoundingFlags,
}

/// What both of them take.
#[derive(Debug, Args)]
struct FoundingFlags {
    /// The node's server.properties
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Leave formatted directories as they are, and format the others
    #[arg(short = 'g', long)]
    ignore_formatted: bool,
    /// The Kafka release whose features a new cluster starts with, such as 3.9 [default: the newest]
    #[arg(short, long, value_name = "RELEASE")]
    release_version: Option<MetadataVersion>,
    /// A feature level other than the release's; may be repeated
    #[arg(short, long, value_name = "NAME=LEVEL", value_parser = feature)]
    feature: Vec<(String, i16)>,
    /// A user that a new cluster starts with, as SCRAM-SHA-256=[name=USER,password=PASSWORD]; may be repeated
    #[arg(short = 'S', long, value_name = "CREDENTIAL")]
    add_scram: Vec<String>,
    /// Found a dynamic quorum with this controller as its only voter
    #[arg(short, long, group = "quorum")]
    standalone: bool,
    /// Found a dynamic quorum with these voters, the same on each of them
    #[arg(short = 'I', long, group = "quorum", value_name = "ID@HOST:PORT:DIRECTORY_ID,...", value_delimiter = ',')]
    initial_controllers: Vec<InitialController>,
    /// Join a dynamic quorum that exists
    #[arg(short = 'N', long, group = "quorum")]
    no_initial_controllers: bool,
}

impl Command {
    /// Runs the command. Its report goes to `out`.
    pub fn run(
        self,
        shared_disk: &Arc<dyn Disk>,
        rng: &mut fastrand::Rng,
        unix_ms: i64,
        out: &mut dyn Write,
    ) -> anyhow::Result<ExitCode> {
        let disk = &**shared_disk;
        match self {
            Self::RandomUuid => writeln!(out, "{}", Uuid::random(rng))?,
            Self::Check { config } => return check(disk, &config, out),
            Self::Claim { config } => return claim::run(disk, &config, out),
            Self::Info { config } => return info(disk, &load(&config)?, out),
            Self::RecoverQuorum { config, json: true, .. } => writeln!(out, "{}", reach(disk, &load(&config)?)?)?,
            Self::RecoverQuorum { config, dry_run, .. } => {
                let config = load(&config)?;
                let node = config.node_id;
                let (epoch, offset) = kraftd_directories::metadata_log_end(disk, &config)?;
                writeln!(out, "The metadata log of node {node} ends in epoch {epoch}, at offset {offset}.")?;
                if !dry_run {
                    let epoch = kraftd_directories::recover_quorum(shared_disk, &config, rng, unix_ms)?;
                    writeln!(
                        out,
                        "Node {node} is the only voter from epoch {epoch} on. Start it, and then the others."
                    )?;
                }
            }
            Self::AcceptMetadataLoss { config, founded_anew } => {
                let config = load(&config)?;
                if let Some(folder) =
                    kraftd_directories::accept_metadata_loss(shared_disk, &config, founded_anew, rng, unix_ms)?
                {
                    writeln!(out, "This node's copy of the metadata is now in {}.", folder.display())?;
                }
                writeln!(out, "Node {} takes the quorum's metadata at its next start.", config.node_id)?;
            }
            Self::Restore(flags) => {
                let config = load(&flags.founding.config)?;
                let format = flags.founding.resolve(flags.cluster_id.unwrap_or_default(), rng)?;
                flags.backup.restore(shared_disk, &config, format, rng, out)?;
            }
            Self::Format(FormatFlags { cluster_id, founding }) => {
                let config = load(&founding.config)?;
                let format = founding.resolve(cluster_id, rng)?;
                let formatted = kraftd_directories::format(disk, &config, &format, rng, unix_ms)?;
                formatted.failures.iter().for_each(|failure| tracing::warn!("{failure} It was passed over."));
                for path in &formatted.directories {
                    let kind = if *path == config.metadata_log_dir { "metadata" } else { "data" };
                    let path = path.display();
                    let release = formatted.release;
                    writeln!(out, "Formatting {kind} directory {path} with metadata.version {release}.")?;
                }
                if formatted.directories.is_empty() && formatted.failures.is_empty() {
                    writeln!(out, "All of the log directories are already formatted.")?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl FoundingFlags {
    fn resolve(self, cluster_id: String, rng: &mut fastrand::Rng) -> anyhow::Result<Format> {
        let users = self.add_scram.iter().map(|text| scram::record(text, rng));
        let users = users.collect::<Result<_, _>>().context("--add-scram")?;
        let quorum = match self.initial_controllers {
            _ if self.standalone => Quorum::Standalone,
            _ if self.no_initial_controllers => Quorum::Join,
            founders if founders.is_empty() => Quorum::Static,
            founders => Quorum::Initial(founders),
        };
        Ok(Format {
            cluster_id,
            quorum,
            release: self.release_version,
            features: self.feature.into_iter().collect(),
            ignore_formatted: self.ignore_formatted,
            users,
        })
    }
}

/// How far a node's metadata log reaches. The operator reads this.
fn reach(disk: &dyn Disk, config: &NodeConfig) -> anyhow::Result<serde_json::Value> {
    let (epoch, end) = kraftd_directories::metadata_log_end(disk, config)?;
    let guard = kraftd_directories::metadata_guard(disk, config)?;
    let committed = guard.committed.map(|offset| offset.min(end).0);
    Ok(serde_json::json!({"epoch": epoch.0, "end": end.0, "committed": committed, "diverged": guard.has_diverged}))
}

fn feature(text: &str) -> Result<(String, i16), &'static str> {
    let pair = config_file::pair(text).ok().and_then(|(name, level)| Some((name, level.trim().parse().ok()?)));
    pair.ok_or("expected NAME=LEVEL, as in group.version=1")
}

/// Only likely slips are shown here, since one in `log.dirs` would format the wrong place. The server shows the rest.
fn load(path: &Path) -> anyhow::Result<NodeConfig> {
    let config = config_file::load(path, &[])?;
    config.warnings.iter().filter(|warning| warning.is_unknown_name).for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

fn info(disk: &dyn Disk, config: &NodeConfig, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let mut found = Vec::new();
    let mut problems = Vec::new();
    let mut identities = Vec::<Identity>::new();
    for path in config.directories() {
        let contents = kraftd_directories::contents(disk, path);
        let path = path.display();
        if !matches!(contents, Ok(Contents::Missing)) {
            found.push(path.to_string());
        }
        match contents {
            Ok(Contents::Missing) => problems.push(format!("{path} does not exist")),
            Ok(Contents::Empty) => problems.push(format!("{path} is not formatted.")),
            Ok(Contents::Formatted(identity)) => identities.push(identity),
            Err(error) => problems.push(error.to_string()),
        }
    }
    if problems.is_empty() {
        problems.extend(kraftd_directories::check(disk, config).err().map(|error| error.to_string()));
    }
    section(out, ["log directory", "log directories"], &found)?;
    for identity in identities {
        let pairs: Vec<String> = identity.properties().iter().map(|(key, value)| format!("{key}={value}")).collect();
        writeln!(out, "Found metadata: {{{}}}\n", pairs.join(", "))?;
    }
    section(out, ["problem", "problems"], &problems)?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check(disk: &dyn Disk, path: &Path, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let (config, mut obstacles) = config_file::load_leniently(path)?;
    // Leaving out a line of these would have another place examined.
    if obstacles.iter().any(|line| ["log.dir", "metadata.log.dir"].iter().any(|key| line.starts_with(key))) {
        load(path)?;
    }
    kraftd_directories::check_formatted(disk, &config)?;
    obstacles.extend(kraftd_directories::obstacles(disk, &config)?);
    section(out, ["obstacle", "obstacles"], &obstacles)?;
    if obstacles.is_empty() {
        writeln!(out, "Nothing stands in the way.")?;
    }
    Ok(if obstacles.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn section(out: &mut dyn Write, [one, many]: [&str; 2], lines: &[String]) -> std::io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(out, "Found {}:\n  {}\n", if lines.len() == 1 { one } else { many }, lines.join("\n  "))
}
