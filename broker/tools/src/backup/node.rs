//! `kraftd storage restore`.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Args;
use kraftd_backup::Time;
use kraftd_backup::restore::{Broker, Plan, restore_node};
use kraftd_config::{NodeConfig, Roles};
use kraftd_directories::{Format, Quorum};
use kraftd_log::Disk;
use kraftd_wire::NodeId;

use super::place::{Point, show_progress};
use crate::output::{count, size};
use crate::progress;

#[derive(Args)]
pub struct NodeFlags {
    #[command(flatten)]
    point: Point,
    /// All brokers of the new cluster, the same on every node [default: the first voters, if this node has both roles]
    #[arg(long, value_name = "ID[:RACK],...", value_delimiter = ',')]
    brokers: Vec<Broker>,
}

impl NodeFlags {
    /// With no cluster id in `format`, the plan's is taken.
    pub fn restore(
        &self,
        disk: &Arc<dyn Disk>,
        config: &NodeConfig,
        format: Format,
        rng: &mut fastrand::Rng,
        out: &mut dyn Write,
    ) -> Result<()> {
        let outcome =
            tokio::runtime::Builder::new_current_thread().build()?.block_on(self.carry_out(disk, config, format, rng));
        progress::end();
        Ok(writeln!(out, "{}", outcome?)?)
    }

    async fn carry_out(
        &self,
        disk: &Arc<dyn Disk>,
        config: &NodeConfig,
        mut format: Format,
        rng: &mut fastrand::Rng,
    ) -> Result<String> {
        let voters = first_voters(config, &format.quorum);
        let brokers = self.brokers(config, &voters)?;
        let is_alone = voters == [config.node_id] && brokers.iter().all(|it| it.id == config.node_id);
        let archive = self.point.place.open()?;
        let plan = Plan::new(archive.point(self.point.time).await?, brokers)?;
        let time = Time(plan.stamp.time_ms);
        if format.cluster_id.is_empty() {
            format.cluster_id = plan.derived_id.to_string();
        } else {
            ensure!(
                is_alone || self.point.time.is_some(),
                "With --cluster-id, nothing would show if the nodes restored different points. Give each of them \
                 --time {time}, which is the latest now. Nothing was changed."
            );
        }
        let restored = restore_node(&archive, &plan, disk, config, &format, rng, &show_progress("Restoring")).await?;
        let Some(restored) = restored else {
            return Ok("All of the log directories are already formatted.".to_owned());
        };

        let mut lines = vec![format!(
            "Node {} of cluster {} is restored as of {time}, with {} and {} of records.",
            config.node_id,
            format.cluster_id,
            count(restored.replicas, "replica"),
            size(restored.bytes.cast_signed())
        )];
        if !is_alone {
            lines.push(format!("Restore the other nodes with --time {time} and the same brokers."));
        }
        if plan.holds_retention() {
            lines.push("Topics keep all their records until you run `kraftd backup release-retention`.".to_owned());
        }
        Ok(lines.join("\n"))
    }

    fn brokers(&self, config: &NodeConfig, voters: &[NodeId]) -> Result<Vec<Broker>> {
        match config.roles {
            _ if !self.brokers.is_empty() => Ok(self.brokers.clone()),
            Roles::Combined if !voters.is_empty() => Ok(voters.iter().map(|&id| Broker { id, rack: None }).collect()),
            _ => bail!("Give --brokers, with the ids of all brokers of the new cluster. Nothing was changed."),
        }
    }
}

/// None, if this node does not know them.
fn first_voters(config: &NodeConfig, quorum: &Quorum) -> Vec<NodeId> {
    match quorum {
        Quorum::Static | Quorum::Join => config.voters.keys().copied().collect(),
        Quorum::Standalone => vec![config.node_id],
        Quorum::Initial(founders) => founders.iter().map(|founder| founder.id).collect(),
    }
}
