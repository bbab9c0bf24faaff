//! Whose a path in a store is.
//!
//! A cluster made from copied volumes has the id and the metadata of its original, and its retention would delete the
//! original's objects. So the record names more than the id: an owner that a person or the operator gives, or else the
//! brokers themselves, by what a copy does not keep.

mod record;
#[cfg(test)]
mod tests;

use kraftd_wire::{NodeId, Uuid};

use crate::archive::{Archive, ArchiveError};
pub use record::Path;
use record::{Entry, Holder, Record};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claimant {
    pub cluster_id: String,
    /// With it, the fields below do not count.
    pub owner: Option<String>,
    pub node: NodeId,
    /// Stays the same over restarts, and differs in a copy.
    pub site: String,
    pub incarnation: Uuid,
    /// The other brokers that are known to run in this very cluster, and not only to be in its metadata.
    pub peers: Vec<(NodeId, Uuid)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Ours,
    /// Says whose it is, and the ways out.
    Theirs(String),
}

/// Claims the path of tiered storage if it has no record, and says whether `claimant` may write and delete there.
pub async fn claim(archive: &Archive, claimant: &Claimant) -> Result<Verdict, ArchiveError> {
    claim_path(Path { store: archive.store(), prefix: archive.prefix() }, claimant, "rsm.config.owner").await
}

/// The same for any path. `setting` is what a person gives the owner with.
pub async fn claim_path(path: Path<'_>, claimant: &Claimant, setting: &str) -> Result<Verdict, ArchiveError> {
    let holder = match &claimant.owner {
        Some(owner) => Holder::Owner(owner.clone()),
        None => Holder::Founder(claimant.entry(&claimant.incarnation.to_string())),
    };
    let own = Record { version: record::VERSION, url: path.url(), cluster_id: claimant.cluster_id.clone(), holder };
    let record = path.record_or(&own).await?;
    let whose = match (&record.holder, &claimant.owner) {
        _ if record.cluster_id != claimant.cluster_id => {
            format!(
                "the cluster {:.100}, and this one is {}",
                record.cluster_id.escape_debug().to_string(),
                claimant.cluster_id
            )
        }
        (Holder::Owner(theirs), Some(ours)) if theirs == ours => return Ok(Verdict::Ours),
        (Holder::Owner(theirs), Some(ours)) => {
            format!("the owner {theirs:?}, and {setting} is {ours:?}, so this cluster may be a copy of that one")
        }
        (Holder::Owner(theirs), None) => format!("the owner {theirs:?}, and {setting} is not set here"),
        (Holder::Founder(_), Some(_)) => format!("a cluster with this id that did not set {setting}"),
        (Holder::Founder(founder), None) => {
            if admit(path, founder, claimant).await? {
                return Ok(Verdict::Ours);
            }
            "a cluster with this id, but at other addresses or on other disks, so this one may be a copy. A new or moved \
             broker is accepted once it runs beside one that the path knows"
                .to_owned()
        }
    };
    Ok(Verdict::Theirs(format!(
        "{} belongs to {whose}. Nothing is written or deleted there. Give this cluster a path of its own, with a copy of the \
         objects if it needs them. Or, if the owner has stopped for good, delete {}/{}.",
        path.url(),
        path.store.url(),
        path.record_key()
    )))
}

/// Accepts a broker that is where it was, or that runs beside one that was accepted, and then renews its entry.
async fn admit(path: Path<'_>, founder: &Entry, claimant: &Claimant) -> Result<bool, ArchiveError> {
    let present = claimant.entry(&founder.founding);
    let known = path.entry(claimant.node, founder).await?;
    if known.as_ref() == Some(&present) {
        return Ok(true);
    }
    let is_where_it_was = known.is_some_and(|entry| entry.site == claimant.site);
    let is_accepted = is_where_it_was || is_vouched_for(path, founder, claimant).await?;
    if is_accepted {
        path.enter(&present).await?;
    }
    Ok(is_accepted)
}

/// A process has an incarnation id of its own, so a peer that has the one in its entry is the very one that was accepted.
async fn is_vouched_for(path: Path<'_>, founder: &Entry, claimant: &Claimant) -> Result<bool, ArchiveError> {
    for (node, incarnation) in claimant.peers.iter().filter(|(node, _)| *node != claimant.node) {
        if path.entry(*node, founder).await?.is_some_and(|entry| entry.incarnation == incarnation.to_string()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Claimant {
    fn entry(&self, founding: &str) -> Entry {
        Entry {
            node: self.node.0,
            site: self.site.clone(),
            incarnation: self.incarnation.to_string(),
            founding: founding.to_owned(),
        }
    }
}
