//! DescribeLogDirs and AlterReplicaLogDirs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use kraftd_log::{LogError, Space};
use kraftd_protocol::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kraftd_protocol::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kraftd_protocol::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, DescribeLogDirsResponse,
};
use kraftd_wire::{ErrorCode, TopicPartition};

use super::dir::absolute;
use super::names::Aside;
use super::{LogDir, moves};
use crate::broker::Broker;
use crate::call::Call;

pub(crate) async fn describe_log_dirs(
    broker: &Arc<Broker>,
    _: &Call,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let wanted: Option<BTreeSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|it| it.partitions.iter().map(|&partition| (it.topic.as_str(), partition))).collect()
    });
    let is_wanted =
        |name: &TopicPartition| wanted.as_ref().is_none_or(|it| it.contains(&(&*name.topic, name.partition)));
    let describe = async |path: &Path| {
        let described = match broker.log_dirs.online().find(|dir| dir.path == path) {
            Some(dir) => describe_dir(broker, dir, &is_wanted).await.ok(),
            None => None,
        };
        let offline = || DescribeLogDirsResult { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..Default::default() };
        DescribeLogDirsResult { log_dir: absolute(path).display().to_string(), ..described.unwrap_or_else(offline) }
    };
    let results = join_all(Vec::from_iter(broker.shared.config.log_dirs.iter().map(|path| describe(path)))).await;
    DescribeLogDirsResponse { results, ..Default::default() }
}

async fn describe_dir(
    broker: &Broker,
    dir: &Arc<LogDir>,
    is_wanted: &(impl Fn(&TopicPartition) -> bool + Sync),
) -> Result<DescribeLogDirsResult, LogError> {
    let mut partitions = dir.partitions(broker);
    partitions.retain(|partition| is_wanted(&partition.name));
    let measure = move |dir: &LogDir| {
        let mut replicas = Vec::new();
        for partition in partitions {
            replicas.extend(partition.with_log(|log| (partition.name.clone(), (log.size(), 0), false)));
        }
        Ok((dir.reserve.usable_space().map_err(LogError::at(&dir.path))?, replicas))
    };
    let (Space { total_bytes, usable_bytes }, mut replicas) = dir.try_run(measure).await?;
    for (name, moving) in broker.log_dirs.moves.all() {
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
        is_cordoned: broker.log_dirs.cordoned_ids(&broker.shared.metadata.get().image).contains(&dir.id),
        ..Default::default()
    })
}

pub(crate) async fn alter_replica_log_dirs(
    broker: &Arc<Broker>,
    _: &Call,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    // Of several directories for one partition, the last counts.
    let mut wanted = BTreeMap::<&str, BTreeMap<i32, &Path>>::new();
    for dir in &request.dirs {
        for topic in dir.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            wanted
                .entry(&topic.name)
                .or_default()
                .extend(topic.partitions.iter().map(|&it| (it, Path::new(&dir.path))));
        }
    }
    let answer = |(topic, partitions): (&str, BTreeMap<i32, &Path>)| {
        let shared_name: Arc<str> = topic.into();
        let alter = |(partition_index, path)| AlterReplicaLogDirPartitionResult {
            partition_index,
            error_code: alter(broker, TopicPartition::new(shared_name.clone(), partition_index), path)
                .err()
                .unwrap_or_default(),
            ..Default::default()
        };
        let partitions = partitions.into_iter().map(alter).collect();
        AlterReplicaLogDirTopicResult { topic_name: topic.to_owned(), partitions, ..Default::default() }
    };
    AlterReplicaLogDirsResponse { results: wanted.into_iter().map(answer).collect(), ..Default::default() }
}

fn alter(broker: &Arc<Broker>, name: TopicPartition, path: &Path) -> Result<(), ErrorCode> {
    let (log_dirs, metadata) = (&broker.log_dirs, broker.shared.metadata.get());
    if !Aside::Future.fits(&name) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    if !broker.shared.config.log_dirs.iter().any(|configured| absolute(configured) == path) {
        return Err(ErrorCode::LOG_DIR_NOT_FOUND);
    }
    let to = log_dirs.online().find(|dir| dir.is_at(path)).ok_or(ErrorCode::KAFKA_STORAGE_ERROR)?;
    if log_dirs.cordoned_ids(&metadata.image).contains(&to.id) {
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    }
    match broker.replicas.find(metadata.image.topic(&name.topic), name.partition) {
        Ok(partition) if partition.dir().is_online() => {
            moves::request(broker, partition, to);
            Ok(())
        }
        Ok(_) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
        // A reassignment is about to bring the replica here.
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) => {
            log_dirs.preferred.lock().insert(name, to.clone());
            Err(ErrorCode::REPLICA_NOT_AVAILABLE)
        }
        Err(code) => Err(code),
    }
}
