//! Whether a broker's directory has failed, or has little room left.

use std::collections::BTreeMap;

use futures::future::join_all;
use kraftd_protocol::describe_log_dirs_response::DescribeLogDirsResult;
use kraftd_wire::NodeId;

use super::{Examination, Finding, Kind};
use crate::output::size;

/// The operator puts this before the directory of a volume that a broker must start without.
const NOWHERE: &str = "/dev/null";

pub async fn check(it: &Examination<'_>, threshold: u8) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (&broker, dirs) in
        it.reachable.iter().zip(join_all(it.reachable.iter().map(|id| it.cluster.log_dirs(*id))).await)
    {
        match dirs {
            Ok(dirs) => {
                findings.extend(dirs.iter().filter_map(|dir| Some(judge(broker, dir, threshold)?.nodes([broker]))))
            }
            Err(error) => findings.push(Finding::not_checked(&format!("The disks of broker {broker}"), error)),
        }
    }
    findings
}

fn judge(broker: NodeId, dir: &DescribeLogDirsResult, threshold: u8) -> Option<Finding> {
    let path = &dir.log_dir;
    if let Some(path) = path.strip_prefix(NOWHERE).filter(|path| path.starts_with('/')) {
        return Some(Finding::new(
            Kind::DiskOffline,
            format!("The directory {path} of broker {broker} is offline, with every replica in it."),
            "Its volume is lost, has failed or holds something else, so the operator started the broker without it.",
            "`kubectl kraftd status` names the claim, and says how to go on.",
        ));
    }
    if dir.error_code.is_error() {
        return Some(Finding::new(
            Kind::DiskOffline,
            format!("The directory {path} of broker {broker} is offline, with every replica in it."),
            format!("The broker reports {}. Its log has the first error.", dir.error_code),
            format!("Repair or replace the disk, and restart broker {broker}."),
        ));
    }
    let total = dir.total_bytes;
    let usable = dir.usable_bytes;
    let percent = (total > 0 && usable >= 0).then(|| 100.0 * (1.0 - usable as f64 / total as f64));
    let percent = percent.filter(|percent| *percent >= threshold.into())?;
    let mut topics = BTreeMap::<_, i64>::new();
    for topic in &dir.topics {
        let bytes = topics.entry(&topic.name).or_default();
        *bytes = topic.partitions.iter().fold(*bytes, |sum, it| sum.saturating_add(it.partition_size));
    }
    let logs = topics.values().fold(0i64, |sum, bytes| sum.saturating_add(*bytes));
    let what = match usable {
        0 => format!("The disk of {path} on broker {broker} is full. Writes to the partitions that it leads fail."),
        _ => format!(
            "The disk of {path} on broker {broker} is {percent:.0}% full, with {} left. Once it is full, writes fail.",
            size(usable)
        ),
    };
    let (cause, next) = match topics.into_iter().max_by_key(|(_, bytes)| *bytes).filter(|_| logs > (total - usable) / 2)
    {
        Some((topic, bytes)) => (
            format!(
                "The logs take {} of {}. The largest topic there is {topic}, with {}.",
                size(logs),
                size(total),
                size(bytes)
            ),
            format!(
                "Grow the volume (on Kubernetes, spec.storage.size), move partitions away, or keep less: `kraftd configs alter --topic \
                 {topic} --add-config retention.ms=MS`. Never delete segments by hand."
            ),
        ),
        None => (
            format!("The logs take only {} of {}, so most of it is other files.", size(logs), size(total)),
            "Find what else uses that disk, or grow the volume (on Kubernetes, spec.storage.size).".to_owned(),
        ),
    };
    Some(Finding::new(Kind::DiskNearlyFull, what, cause, next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_that_the_operator_keeps_out_of_service_is_named_by_its_own_directory() {
        let dir = DescribeLogDirsResult { log_dir: "/dev/null/more/log".into(), ..Default::default() };
        let finding = judge(NodeId(1), &dir, 85).unwrap();
        assert!(finding.what.starts_with("The directory /more/log of broker 1 is offline"), "{finding}");
        assert!(!finding.to_string().contains(NOWHERE), "{finding}");
    }

    #[test]
    fn a_disk_with_no_usable_bytes_is_said_to_refuse_writes_already() {
        let what = |usable_bytes| {
            let dir = DescribeLogDirsResult { total_bytes: 100, usable_bytes, ..Default::default() };
            judge(NodeId(1), &dir, 85).unwrap().what
        };
        assert!(what(0).ends_with("is full. Writes to the partitions that it leads fail."));
        assert!(what(5).ends_with("Once it is full, writes fail."));
    }
}
