//! When a cluster's certificates end, for the metrics.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use super::copies::{Authority, Side};
use super::keeper::Keeper;
use super::nodes::Issuer;
use crate::memory::Entries;

impl Keeper<'_> {
    /// The ends of the CAs, of the supplied certificates, and of the first of those that were issued to nodes.
    pub(super) fn ends(
        &self,
        issuer: &Issuer,
        secrets: &BTreeMap<NodeId, Entries>,
        authorities: [&Authority; 2],
    ) -> BTreeMap<String, i64> {
        let mut ends = BTreeMap::new();
        for authority in authorities {
            let Some(end) = authority.succession().and_then(|it| it.current.end()) else { continue };
            ends.insert(authority.name().to_owned(), end);
            let supplier = &self.layout.spec.certificates.client_ca_secret_name;
            ends.extend(supplier.clone().filter(|_| authority.side == Side::Client).map(|name| (name, end)));
        }
        let mut issued = Vec::new();
        for (&node, entries) in secrets {
            for (supplier, end) in issuer.ends(node, entries) {
                match supplier {
                    Some(name) => drop(ends.insert(name.clone(), end)),
                    None => issued.push((end, node)),
                }
            }
        }
        ends.extend(issued.into_iter().min().map(|(end, node)| (self.layout.names.node_secret(node), end)));
        ends
    }
}
