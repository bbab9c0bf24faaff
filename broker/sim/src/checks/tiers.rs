//! What the store must hold once tiering has come to rest.

use std::collections::BTreeMap;

use kraftd_node::Node;
use kraftd_wire::Offset;

use super::Event;
use crate::cluster::Cluster;

/// Whether no broker has a problem or a closed segment left to copy, and every object belongs to a whole copy of records
/// that a log still has.
pub fn is_tiering_at_rest(cluster: &Cluster) -> Result<(), String> {
    let mut starts = BTreeMap::new();
    for (id, node) in cluster.machines.iter().filter_map(|(id, machine)| Some((id, machine.node()?))) {
        if let Some(problem) = node.tiering_problems().first() {
            return Err(format!("broker {id} has the problem {problem}"));
        }
        for replica in node.partitions().unwrap_or_default() {
            let name = &replica.name;
            if replica.inspect(|log| log.uncopied_bytes()) > Some(0) {
                return Err(format!("{name} on broker {id} has segments that are not copied"));
            }
            if replica.leader_epoch().is_some() {
                let folder = format!("{}-{}/{}", name.topic, replica.topic_id, name.partition);
                starts.extend(replica.inspect(|log| (folder, log.start_offset())));
            }
        }
    }
    let objects = cluster.bucket.objects.objects();
    for key in objects.keys().filter(|key| !key.starts_with("kraftd-owner")) {
        let (copy, _) = key.rsplit_once('.').ok_or_else(|| format!("{key} is no part of a copy"))?;
        let part = |suffix| objects.get(&format!("{copy}.{suffix}")).ok_or_else(|| format!("{copy} has no {suffix}"));
        let manifest = part("log").and(part("indexes")).and(part("rsm-manifest"))?;
        let start = copy.rsplit_once('/').and_then(|(folder, _)| starts.get(folder));
        if start.is_none_or(|start| last_offset(manifest) < Some(*start)) {
            return Err(format!("{copy} is left, though its log starts at {start:?}"));
        }
    }
    let has_read = |node: Node| node.tiering_gauges().is_some_and(|gauges| gauges.read_bytes > 0);
    for _ in cluster.machines.values().filter(|machine| machine.node().is_some_and(has_read)) {
        cluster.findings.reach(Event::TieredRead);
    }
    objects.keys().filter(|key| key.ends_with(".log")).for_each(|_| cluster.findings.reach(Event::SegmentTiered));
    Ok(())
}

fn last_offset(manifest: &[u8]) -> Option<Offset> {
    let (_, rest) = str::from_utf8(manifest).ok()?.split_once(r#""endOffset":"#)?;
    rest.split(',').next()?.parse().ok().map(Offset)
}
