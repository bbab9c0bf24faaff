//! `kraftd features`, with the flags of `kafka-features.sh`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use kraftd_client::admin::Direction;
use kraftd_metadata::MetadataVersion;
use kraftd_metadata::feature::{self, KRAFT_VERSION, METADATA_VERSION};
use kraftd_protocol::ApiVersionsResponse;

use crate::config_file;
use crate::output::{Output, Table, note, row};
use crate::remote::Cluster;

#[derive(Subcommand)]
pub enum Action {
    /// Show each feature's level, and the levels that the node which was asked can run at
    #[command(alias = "list")]
    Describe,
    /// Raise levels, all of them or none
    Upgrade(Levels),
    /// Lower levels, all of them or none
    Downgrade {
        #[command(flatten)]
        levels: Levels,
        /// Even if metadata is lost
        #[arg(long = "unsafe")]
        is_unsafe: bool,
    },
    /// Put features at level 0
    Disable {
        /// A feature's name; may be repeated
        #[arg(long, required = true, value_name = "NAME")]
        feature: Vec<String>,
        /// Even if metadata is lost
        #[arg(long = "unsafe")]
        is_unsafe: bool,
        /// Only ask whether the controller would do it
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("wanted").required(true))]
pub struct Levels {
    /// A feature and its level, as in share.version=1 or metadata.version=4.2; may be repeated
    #[arg(long, group = "wanted", value_name = "NAME=LEVEL", value_parser = level)]
    feature: Vec<(String, i16)>,
    /// The levels that a new cluster of this Kafka release has, such as 4.4. It leaves kraft.version as it is
    #[arg(long, group = "wanted", value_name = "RELEASE")]
    release_version: Option<MetadataVersion>,
    /// Only ask whether the controller would do it
    #[arg(long)]
    dry_run: bool,
}

fn level(text: &str) -> Result<(String, i16), String> {
    let form = "expected NAME=LEVEL, as in group.version=1";
    let (name, level) = config_file::pair(text).or(Err(form))?;
    match level.trim().parse() {
        Ok(level) => Ok((name, level)),
        Err(_) if name == METADATA_VERSION => {
            let release = level.trim().parse::<MetadataVersion>().map_err(|error| error.to_string())?;
            Ok((name, release.level()))
        }
        Err(_) => Err(form.to_owned()),
    }
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let served = cluster.administer(async |it| Ok(it.api_versions().clone())).await?;
        let down = |is_unsafe| if is_unsafe { Direction::UnsafeDowngrade } else { Direction::SafeDowngrade };
        let (levels, direction) = match self {
            Self::Describe => return describe(&served, output),
            Self::Upgrade(levels) => (levels, Direction::Upgrade),
            Self::Downgrade { levels, is_unsafe } => (levels, down(is_unsafe)),
            Self::Disable { feature, is_unsafe, dry_run } => {
                let feature = feature.into_iter().map(|name| (name, 0)).collect();
                (Levels { feature, release_version: None, dry_run }, down(is_unsafe))
            }
        };
        let wanted = Vec::from_iter(levels.wanted(&served, direction)?);
        let changed = cluster.administer(async |it| it.update_features(&wanted, direction, levels.dry_run).await);
        changed.await.context("cannot change the features")?;
        let mut table = Table::new(&["feature", "from", "to"]);
        wanted.iter().for_each(|(name, level)| row!(table, name, finalized(&served, name), level));
        table.print(output, "")?;
        if levels.dry_run {
            note("The controller would do that. Nothing was changed.");
        }
        Ok(())
    }
}

impl Levels {
    fn wanted(&self, served: &ApiVersionsResponse, direction: Direction) -> Result<BTreeMap<&str, i16>> {
        let mut wanted = BTreeMap::new();
        for (name, level) in &self.feature {
            ensure!(wanted.insert(name.as_str(), *level).is_none(), "{name} is given twice.");
        }
        if let Some(release) = self.release_version {
            // A quorum that is made dynamic stays so, and needs other settings. That must be asked for by name.
            for feature in feature::ALL.iter().filter(|it| it.name != KRAFT_VERSION) {
                let level = feature.default_level(release);
                let current = finalized(served, feature.name);
                let moves = if direction == Direction::Upgrade { level > current } else { level < current };
                if moves || feature.name == METADATA_VERSION {
                    wanted.insert(feature.name, level);
                }
            }
        }
        Ok(wanted)
    }
}

fn finalized(served: &ApiVersionsResponse, name: &str) -> i16 {
    served.finalized_features.iter().find(|it| it.name == name).map_or(0, |it| it.max_version_level)
}

fn describe(served: &ApiVersionsResponse, output: Output) -> Result<()> {
    let mut table = Table::new(&["feature", "level", "release", "supportedMin", "supportedMax"]);
    let supported = BTreeMap::from_iter(served.supported_features.iter().map(|it| (it.name.as_str(), it)));
    for (name, range) in supported {
        let level = finalized(served, name);
        let release = MetadataVersion::from_level(level).filter(|_| name == METADATA_VERSION);
        row!(table, name, level, release.map(|it| it.to_string()), range.min_version, range.max_version);
    }
    Ok(table.print(output, "The node names no feature.")?)
}
