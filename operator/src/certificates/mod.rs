//! A cluster's two CAs, and each node's Secret.
//!
//! The nodes' CA signs for the ports 9090 and 9091 alone, so nothing that a client holds gets in there. The clients' CA
//! signs for listeners and users. Nodes reload their files, so nothing here restarts a pod.

pub mod authority;
mod backup;
mod copies;
mod establishment;
mod expiry;
mod fate;
mod handover;
mod keeper;
mod loaded;
mod nodes;
pub mod seal;
mod secrets;
pub mod store;
mod succession;
#[cfg(test)]
mod tests;
mod token_keys;

pub use self::copies::{Authority, Side};
use self::fate::Fate;
pub use self::keeper::{Keeper, Kept};
pub use self::loaded::mark_outdated_certificates;
use self::nodes::Issuer;
use crate::note::Failure;
use crate::plan::Plan;

impl Keeper<'_> {
    /// Failures and waits go into `plan`.
    pub async fn keep(&self, nodes: Authority, plan: &mut Plan) -> Kept {
        let mut kept = Kept { signers: Some(self.store.signers.clone().unwrap_or_default()), ..Kept::default() };
        if let Err(failure) = self.try_to_keep(nodes, plan, &mut kept).await {
            plan.fail(failure);
        }
        kept
    }

    async fn try_to_keep(&self, mut nodes: Authority, plan: &mut Plan, kept: &mut Kept) -> Result<(), Failure> {
        let mut clients = Authority::load(self.store, Side::Client).await?;
        let node_fate = self.fate(&nodes);
        let client_fate = self.fate(&clients);
        let node_ca = self.establish(&mut nodes, &node_fate, plan, kept).await?;
        let client_ca = self.establish(&mut clients, &client_fate, plan, kept).await?;
        if let Some(client_ca) = &client_ca {
            self.publish(client_ca, kept).await.unwrap_or_else(|failure| plan.fail(failure));
        }
        let Some(node_ca) = node_ca else { return Ok(()) };

        self.keep_backups_login(&node_ca).await.unwrap_or_else(|failure| plan.fail(failure));

        let issuer = Issuer {
            layout: self.layout,
            observed: self.observed,
            node_ca: &node_ca,
            client_ca: client_ca.as_ref(),
            supplied: &self.supplied_for_listeners(plan).await,
            token_keys: &self.token_keys().await,
            now: self.now,
        };
        let Some(secrets) = self.keep_nodes(&issuer, kept).await? else { return Ok(()) };
        self.report_keys(issuer.token_keys, &secrets, plan);
        // The pods that inspect the volumes must be able to start, and none serves before that has decided.
        kept.nodes_have_certificates =
            client_fate == Fate::Undecided || secrets.iter().all(|(&node, entries)| issuer.is_complete(node, entries));
        kept.ends = self.ends(&issuer, &secrets, [&nodes, &clients]);

        for (authority, succession) in [(nodes, Some(node_ca)), (clients, client_ca)] {
            if let Some(succession) = succession.filter(|it| it.is_under_way() && !self.layout.spec.paused) {
                self.hand_over(authority, succession, &secrets, plan, kept).await?;
            }
        }
        Ok(())
    }
}
