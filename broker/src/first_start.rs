//! `kraftd server --from-env` formats a node's directories at its first start, as the `apache/kafka` image does.

use anyhow::{Context, bail, ensure};
use kraftd_config::NodeConfig;
use kraftd_directories::{Contents, Format};

use crate::host::{self, RealDisk};

/// That of the `apache/kafka` image, so that nodes of both images which are given none make one cluster.
const DEFAULT_CLUSTER_ID: &str = "5L6g3nShT-eMCtK--X86sw";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Formats only a node whose directories are all empty. One empty directory among others may be a disk that is not
/// mounted, and the start refuses it.
pub fn format_if_new(config: &NodeConfig) -> anyhow::Result<()> {
    let cluster_id = variable("CLUSTER_ID");
    for path in config.directories() {
        // A directory that cannot be read is reported by what follows.
        if let Ok(Contents::Formatted(identity)) = kraftd_directories::contents(&RealDisk, path) {
            let found = identity.cluster_id;
            return match cluster_id {
                Some(given) if given != found => bail!(
                    "{} belongs to the cluster {found}, but CLUSTER_ID is {given}. Correct that, or use an empty \
                     directory. Nothing was changed.",
                    path.display()
                ),
                _ => Ok(()),
            };
        }
    }
    let path = config.metadata_log_dir.display();
    ensure!(
        variable("KUBERNETES_SERVICE_HOST").is_none(),
        "{path} is not formatted. On Kubernetes kraftd does not format it unasked, since it may stand in for a volume \
         that was lost. Use the operator, or run `kraftd storage format` once. For a throwaway node, set \
         KUBERNETES_SERVICE_HOST to nothing in its container."
    );
    ensure!(
        !(config.roles.is_controller() && config.voters.is_empty()),
        "{path} is not formatted, and only a static quorum is formatted unasked. Set KAFKA_CONTROLLER_QUORUM_VOTERS, or \
         run `kraftd storage format` once."
    );
    let format = Format::new(cluster_id.unwrap_or_else(|| DEFAULT_CLUSTER_ID.to_owned()));
    let mut rng = fastrand::Rng::with_seed(host::seed());
    let formatted = kraftd_directories::format(&RealDisk, config, &format, &mut rng, host::unix_ms());
    for path in formatted.context("cannot format the node's directories")?.directories {
        tracing::info!(directory = %path.display(), cluster_id = format.cluster_id, "Formatted an empty directory");
    }
    Ok(())
}
