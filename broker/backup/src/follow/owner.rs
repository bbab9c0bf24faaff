//! Makes sure that the path is this cluster's, with the record that tiered storage has too.

use std::collections::BTreeMap;

use kraftd_remote::owner::{Claimant, Path, Verdict, claim_path};
use kraftd_remote::store::StoreError;
use kraftd_wire::{NodeId, Uuid};
use ring::digest::{SHA256, digest};

use super::Fault;
use crate::Archive;
use crate::source::{Layout, SourceError};

pub struct Claim {
    owner: Option<String>,
    /// The cluster id and the addresses that were last accepted.
    accepted: Option<(String, BTreeMap<NodeId, String>)>,
}

impl Claim {
    pub fn new(owner: Option<String>) -> Self {
        Self { owner, accepted: None }
    }

    /// Asks the store only if the cluster has changed. Every broker is recorded, since any may be the one that stays.
    pub async fn check(&mut self, archive: &Archive, layout: &Layout) -> Result<(), Fault> {
        let present = Some((layout.cluster_id.clone(), layout.addresses.clone()));
        if self.accepted == present {
            return Ok(());
        }
        if layout.addresses.is_empty() {
            return Err(SourceError("no broker is running".to_owned()).into());
        }
        let peers = Vec::from_iter(layout.addresses.iter().map(|(node, address)| (*node, stand_in(address))));
        for (&node, address) in &layout.addresses {
            let claimant = Claimant {
                cluster_id: layout.cluster_id.clone(),
                owner: self.owner.clone(),
                node,
                site: address.clone(),
                incarnation: stand_in(address),
                peers: peers.clone(),
            };
            let verdict = claim_path(Path { store: &*archive.store, prefix: "" }, &claimant, "--owner").await;
            if let Verdict::Theirs(reason) = verdict.map_err(|error| StoreError::Failed(error.to_string()))? {
                return Err(Fault::NotOwner(reason));
            }
        }
        self.accepted = present;
        Ok(())
    }
}

/// A client sees no incarnation ids. With these, a broker that is still at its address vouches for the others.
fn stand_in(address: &str) -> Uuid {
    let hash = digest(&SHA256, address.as_bytes());
    Uuid(u128::from_be_bytes(*hash.as_ref().first_chunk().expect("the hash has 32 bytes")))
}
