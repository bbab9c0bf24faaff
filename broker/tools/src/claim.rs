//! `kraftd storage claim`: the check of a path's owner, for a node whose program does not make it.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_config::broker::RSM_CONFIG_OWNER;
use kraftd_directories::Contents;
use kraftd_log::Disk;
use kraftd_remote::owner::{self, Claimant, Verdict};
use kraftd_remote::settings::TieringSettings;
use kraftd_wire::Uuid;

use crate::config_file;

const THEIRS: u8 = 3;

pub fn run(disk: &dyn Disk, file: &Path, out: &mut dyn Write) -> Result<ExitCode> {
    // The file is Apache Kafka's, and may name plug-ins that kraftd would refuse.
    let (config, refusals) = config_file::load_leniently(file)?;
    if let Some(refusal) = refusals.iter().find(|line| line.contains("rsm.config.") || line.contains("remote.log.")) {
        return Err(anyhow!("{}: {refusal}", file.display()));
    }
    let read_file = |path: &str| std::fs::read(path).map(Bytes::from);
    let settings = match config.roles.is_broker() {
        true => TieringSettings::of(&config.settings, &read_file).map_err(|refusal| anyhow!(refusal))?,
        false => None,
    };
    let Some(TieringSettings { location, format, owner, .. }) = settings else {
        writeln!(out, "Node {} uses no tiered storage, so there is nothing to claim.", config.node_id)?;
        return Ok(ExitCode::SUCCESS);
    };
    let setting = RSM_CONFIG_OWNER.name();
    let owner = owner.with_context(|| {
        format!("{setting} is not set. Give every broker the same text there, and a copy of the cluster another.")
    })?;
    let claimant = Claimant {
        cluster_id: cluster_id(disk, &config)?,
        owner: Some(owner),
        node: config.node_id,
        site: String::new(),
        incarnation: Uuid::ZERO,
        peers: Vec::new(),
    };
    let store = kraftd_store::open(&location)?;
    let path = owner::Path { store: &*store, prefix: &format.prefix };
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    match runtime.block_on(owner::claim_path(path, &claimant, setting))? {
        Verdict::Ours => {
            writeln!(out, "{} belongs to this cluster.", path.url())?;
            Ok(ExitCode::SUCCESS)
        }
        Verdict::Theirs(whose) => {
            writeln!(std::io::stderr(), "{whose}")?;
            Ok(ExitCode::from(THEIRS))
        }
    }
}

fn cluster_id(disk: &dyn Disk, config: &NodeConfig) -> Result<String> {
    match kraftd_directories::contents(disk, &config.metadata_log_dir)? {
        Contents::Formatted(identity) => Ok(identity.cluster_id),
        Contents::Missing | Contents::Empty => Err(anyhow!(
            "{} is not formatted, so the cluster's id is not known. Format the node first.",
            config.metadata_log_dir.display()
        )),
    }
}
