//! What the spec asks of each of a node's volumes.

use kraftd_api::{Fate, FurtherVolume, Retention, Storage};
use kraftd_wire::NodeId;

use super::layout::Layout;
use crate::quantity::{self, bytes};
use crate::volume::DATA;

impl Layout {
    /// The node's `log.dirs`.
    pub fn log_dirs(&self, node: NodeId) -> Vec<String> {
        self.names.node(node).volumes().map(|(_, mount)| mount.directory()).collect()
    }

    pub fn is_mounted(&self, node: NodeId, volume: &str) -> bool {
        !self.unmounted.contains(&(node, volume.to_owned()))
    }

    /// The further volumes that the spec lists for the node.
    pub fn stated_volumes(&self, node: NodeId) -> &[FurtherVolume] {
        let own = self.pool(node).and_then(|pool| pool.storage.volumes.as_deref());
        own.or(self.spec.storage.volumes.as_deref()).filter(|_| self.names.is_broker(node)).unwrap_or_default()
    }

    fn stated_volume(&self, node: NodeId, volume: &str) -> Option<&FurtherVolume> {
        self.stated_volumes(node).iter().find(|it| it.name == volume)
    }

    /// A node that leaves gets no new volume, and gives up none by itself.
    pub fn wants_volume(&self, node: NodeId, volume: &str) -> bool {
        match self.is_leaving(node) {
            true => self.names.node(node).volumes().any(|(name, _)| name == volume),
            false => volume == DATA || self.stated_volume(node, volume).is_some(),
        }
    }

    /// The `storage` of the node's pool, or of the controllers.
    fn own_storage(&self, node: NodeId) -> Option<&Storage> {
        match self.names.is_broker(node) {
            true => self.pool(node).map(|pool| &pool.storage.first),
            false => Some(&self.spec.controllers.storage),
        }
    }

    /// The size to which a volume grows at once. A controller's has one only if the spec says so.
    pub fn stated_size(&self, node: NodeId, volume: &str) -> Option<&str> {
        let further = self.stated_volume(node, volume).and_then(|it| it.size.as_deref());
        let own = self.own_storage(node).and_then(|storage| storage.size.as_deref());
        let of_brokers = self.names.is_broker(node).then(|| self.spec.storage.first.size.as_deref().unwrap_or("10Gi"));
        further.or(own).or(of_brokers)
    }

    /// The size of a new claim. It will hold as much as its peers, so it starts as large as they have grown.
    pub fn volume_size(&self, node: NodeId, volume: &str) -> String {
        // Some clouds have no disk below 4Gi. One that was made with 2Gi is large enough, and its class may not grow.
        let for_metadata = if self.bound.contains(&node) { "2Gi" } else { "4Gi" };
        let stated = self.stated_size(node, volume).unwrap_or(for_metadata);
        let largest = self.largest.get(&(self.names.pool(node).to_owned(), volume.to_owned())).copied();
        match largest.min(self.growth_limit(node)) {
            Some(grown) if Some(grown) > bytes(stated) => quantity::of_bytes(grown),
            _ => stated.to_owned(),
        }
    }

    /// `growTo`, in bytes.
    pub fn growth_limit(&self, node: NodeId) -> Option<u64> {
        let own = self.pool(node).and_then(|pool| pool.storage.grow_to.as_deref());
        own.or(self.spec.storage.grow_to.as_deref()).filter(|_| self.names.is_broker(node)).and_then(bytes)
    }

    pub fn volume_class(&self, node: NodeId, volume: &str) -> Option<&str> {
        let further = self.stated_volume(node, volume).and_then(|it| it.class_name.as_deref());
        let own = self.own_storage(node).and_then(|storage| storage.class_name.as_deref());
        further.or(own).or(self.spec.storage.first.class_name.as_deref())
    }

    /// What the spec says of a node's claims in one of the two cases of their retention.
    pub fn volume_fate(&self, node: NodeId, case: fn(&Retention) -> Option<Fate>) -> Option<Fate> {
        let own = self.own_storage(node).and_then(|storage| case(&storage.retention));
        own.or(case(&self.spec.storage.first.retention))
    }

    /// Whether a claim stays when its node, or its volume, has left. It does if nothing tells what its pool said.
    pub fn retains_claims(&self, node: NodeId) -> bool {
        !self.has_stated_pool(node) || self.volume_fate(node, |retention| retention.when_scaled) == Some(Fate::Retain)
    }
}
