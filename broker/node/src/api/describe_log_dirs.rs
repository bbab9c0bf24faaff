//! DescribeLogDirs (KIP-113).

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use kraftd_log::{LogError, Space};
use kraftd_protocol::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kraftd_protocol::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kraftd_wire::{ErrorCode, TopicPartition};

use crate::call::Call;
use crate::logdirs::{LogDir, LogDirs, absolute};
use crate::replicas::Replicas;
use crate::shared::Shared;

pub(super) async fn describe_log_dirs(
    shared: &Shared,
    log_dirs: &LogDirs,
    replicas: &Replicas,
    _: &Call,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let wanted: Option<BTreeSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|it| it.partitions.iter().map(|&partition| (it.topic.as_str(), partition))).collect()
    });
    let is_wanted =
        |name: &TopicPartition| wanted.as_ref().is_none_or(|it| it.contains(&(&*name.topic, name.partition)));
    let describe = async |path: &Path| {
        let described = match log_dirs.online().find(|dir| dir.path == path) {
            Some(dir) => describe_dir(shared, log_dirs, replicas, dir, &is_wanted).await.ok(),
            None => None,
        };
        let offline = || DescribeLogDirsResult { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..Default::default() };
        DescribeLogDirsResult { log_dir: absolute(path).display().to_string(), ..described.unwrap_or_else(offline) }
    };
    let results = join_all(Vec::from_iter(shared.config.log_dirs.iter().map(|path| describe(path)))).await;
    DescribeLogDirsResponse { results, ..Default::default() }
}

async fn describe_dir(
    shared: &Shared,
    log_dirs: &LogDirs,
    replicas: &Replicas,
    dir: &Arc<LogDir>,
    is_wanted: &(impl Fn(&TopicPartition) -> bool + Sync),
) -> Result<DescribeLogDirsResult, LogError> {
    let mut partitions = replicas.in_dir(dir);
    partitions.retain(|partition| is_wanted(&partition.name));
    let measure = move |dir: &LogDir| {
        let mut replicas = Vec::new();
        for partition in partitions {
            replicas.extend(partition.with_log(|log| (partition.name.clone(), (log.size(), 0), false)));
        }
        Ok((dir.reserve.usable_space().map_err(LogError::at(&dir.path))?, replicas))
    };
    let (Space { total_bytes, usable_bytes }, mut replicas) = dir.try_run(measure).await?;
    for (name, moving) in log_dirs.moves.all() {
        if moving.to.id == dir.id && is_wanted(&name) {
            replicas.push((name, *moving.progress.lock(), true));
        }
    }

    let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
    let mut topics = BTreeMap::<String, Vec<_>>::new();
    for (name, (size, offset_lag), is_future_key) in replicas {
        topics.entry(name.topic.to_string()).or_default().push(DescribeLogDirsPartition {
            partition_index: name.partition,
            partition_size: signed(size),
            offset_lag,
            is_future_key,
            ..Default::default()
        });
    }
    let topic = |(name, partitions)| DescribeLogDirsTopic { name, partitions, ..Default::default() };
    Ok(DescribeLogDirsResult {
        topics: topics.into_iter().map(topic).collect(),
        total_bytes: signed(total_bytes),
        usable_bytes: signed(usable_bytes),
        is_cordoned: log_dirs.cordoned_ids(&shared.metadata.get().image).contains(&dir.id),
        ..Default::default()
    })
}
